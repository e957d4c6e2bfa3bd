package quotes

import "strings"

// Typographic holds the quotation marks that neither a shell, JSONPath nor CEL takes for one.
const Typographic = "‘’‚‛“”„‟«»‹›＂＇「」"

// StartsTypographic reports whether text opens with a typographic quote, after any plain ones.
func StartsTypographic(text string) bool {
	return strings.IndexAny(strings.TrimLeft(text, ` '"`), Typographic) == 0
}
