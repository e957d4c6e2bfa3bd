package project

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	goBlock     = regexp.MustCompile("(?ms)^ *```go\n(.*?)^ *```")
	anyBlock    = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	link        = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^a-z0-9 _-]`)
	metricName  = regexp.MustCompile(`"(kubewait_\w+)"`)
)

// files returns the content of the repository's files with the extension, by path.
func files(t *testing.T, extension string) map[string]string {
	found := map[string]string{}
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "testdata"):
			return fs.SkipDir
		case filepath.Ext(path) == extension:
			content, err := os.ReadFile(path)
			found[path] = string(content)
			return err
		}
		return nil
	}))
	require.NotEmpty(t, found)
	return found
}

// flatten keeps the lines of code, and drops its indentation and alignment.
func flatten(code string) string {
	var flat strings.Builder
	flat.WriteByte('\n')
	for line := range strings.Lines(code) {
		flat.WriteString(strings.Join(strings.Fields(line), " ") + "\n")
	}
	return flat.String()
}

func TestEveryGoSnippetComesFromCompiledCode(t *testing.T) {
	var sources []string
	for _, code := range files(t, ".go") {
		sources = append(sources, flatten(code))
	}
	snippets := 0
	for page, text := range files(t, ".md") {
		for _, block := range goBlock.FindAllStringSubmatch(text, -1) {
			snippets++
			snippet := flatten(block[1])
			quoted := slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, snippet) })
			assert.True(t, quoted, "%s has a snippet that is in no .go file:\n%s", page, block[1])
		}
	}
	assert.Positive(t, snippets)
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	pages := files(t, ".md")
	for page, text := range pages {
		for _, match := range link.FindAllStringSubmatch(anyBlock.ReplaceAllString(text, ""), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			_, err := os.Stat(target)
			if assert.NoError(t, err, page) && anchor != "" {
				var anchors []string
				for _, title := range heading.FindAllStringSubmatch(pages[target], -1) {
					anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
				}
				assert.Contains(t, anchors, anchor, "%s links to %s", page, target)
			}
		}
	}
}

func TestTheManualListsExactlyTheMetricsThereAre(t *testing.T) {
	var defined, listed []string
	for path, code := range files(t, ".go") {
		if !strings.HasSuffix(path, "_test.go") && !strings.HasPrefix(path, root+"/test/") {
			for _, match := range metricName.FindAllStringSubmatch(code, -1) {
				defined = append(defined, match[1])
			}
		}
	}
	page := files(t, ".md")[root+"/docs/operating.md"]
	for _, match := range regexp.MustCompile("(?m)^\\| `(kubewait_\\w+)`").FindAllStringSubmatch(page, -1) {
		listed = append(listed, match[1])
	}
	slices.Sort(defined)
	assert.NotEmpty(t, defined)
	assert.ElementsMatch(t, slices.Compact(defined), listed)
}

func TestTheManualListsEveryStoredKey(t *testing.T) {
	page, code := files(t, ".md")[root+"/docs/formats.md"], files(t, ".go")
	jsonKey, suffixKey := regexp.MustCompile(`json:"(\w+)`), regexp.MustCompile(`Field\("(\w+)"`)
	for file, key := range map[string]*regexp.Regexp{
		"dependent/internal/record/record.go": jsonKey, "dependent/internal/record/restore.go": jsonKey,
		"dependent/internal/record/teardown.go": jsonKey, "internal/status/annotation.go": jsonKey,
		"internal/suffix/suffix.go": suffixKey,
	} {
		matches := key.FindAllStringSubmatch(code[root+"/"+file], -1)
		assert.NotEmpty(t, matches, file)
		for _, match := range matches {
			assert.True(t, strings.Contains(page, "`"+match[1]+"`"), "docs/formats.md lacks the key %s of %s", match[1], file)
		}
	}
}
