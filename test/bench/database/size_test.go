package database_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A size leaves out blank lines, comments, the package clause and imports. Tokens are
// counted too, since they do not depend on where lines are broken.
type size struct{ lines, tokens int }

func (s size) plus(other size) size { return size{s.lines + other.lines, s.tokens + other.tokens} }

func sizeOfSource(t *testing.T, source []byte) size {
	files := token.NewFileSet()
	header, err := parser.ParseFile(files, "", source, parser.ImportsOnly)
	require.NoError(t, err)
	var last ast.Node = header.Name
	if len(header.Decls) > 0 {
		last = header.Decls[len(header.Decls)-1]
	}
	body := source[files.Position(last.End()).Offset:]

	var s scanner.Scanner
	s.Init(files.AddFile("", -1, len(body)), body, nil, 0)
	lines, tokens := map[int]bool{}, 0
	for position, kind, text := s.Scan(); kind != token.EOF; position, kind, text = s.Scan() {
		if isLineEnd := kind == token.SEMICOLON && text == "\n"; !isLineEnd {
			lines[files.Position(position).Line] = true
			tokens++
		}
	}
	return size{len(lines), tokens}
}

// sizeOf sums up the files that match the pattern, except for tests.
func sizeOf(t *testing.T, pattern string) (sum size) {
	paths, err := filepath.Glob(pattern)
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		if !strings.HasSuffix(path, "_test.go") {
			source, err := os.ReadFile(path)
			require.NoError(t, err)
			sum = sum.plus(sizeOfSource(t, source))
		}
	}
	return sum
}

func TestSizeCountsOnlyCode(t *testing.T) {
	source := "// Package p.\npackage p\n\nimport (\n\t\"os\"\n)\n\n// A comment.\nfunc f() {\n\n\tos.Exit(1) // Another.\n}\n"
	assert.Equal(t, size{lines: 3, tokens: 12}, sizeOfSource(t, []byte(source)))
}

func TestSizeIsBelowThatOfTheHandWrittenOperator(t *testing.T) {
	kubewait, byHand, shared := sizeOf(t, example+"operator/operator.go"), sizeOf(t, example+"handwritten/*.go"), sizeOf(t, example+"store/*.go")
	var table strings.Builder
	row := func(what string, ours, theirs int) {
		fmt.Fprintf(&table, "| %s | %d | %d | %.2f |\n", what, ours, theirs, float64(ours)/float64(theirs))
	}
	row("lines of the operator", kubewait.lines, byHand.lines)
	row("tokens of the operator", kubewait.tokens, byHand.tokens)
	row("lines with `store`", kubewait.plus(shared).lines, byHand.plus(shared).lines)
	row("tokens with `store`", kubewait.plus(shared).tokens, byHand.plus(shared).tokens)
	t.Logf("\n%s", &table)
	assert.Less(t, kubewait.tokens, byHand.tokens)
}
