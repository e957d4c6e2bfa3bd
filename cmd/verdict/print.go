package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubewait/kubewait/condition"
)

// printVerdicts writes a table with one line for each object.
func printVerdicts(out io.Writer, c condition.Condition, objects []*unstructured.Unstructured) (allMet bool, err error) {
	allMet = true
	lines := []string{"KIND\tNAME\tVERDICT\tREASON\tMESSAGE"}
	for _, obj := range objects {
		v := c.Evaluate(obj)
		allMet = allMet && v.State == condition.Met
		// Every line is padded to the widest cell, so one that no server would store is cut.
		cells := []string{obj.GetKind(), fmt.Sprintf("%.400s", nameOf(obj)), v.State.String(), fmt.Sprintf("%.1024s", v.Reason), v.Message}
		for i, cell := range cells {
			cells[i] = printable(cell)
		}
		lines = append(lines, strings.Join(cells, "\t"))
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if _, err := fmt.Fprintln(table, strings.Join(lines, "\n")); err != nil {
		return false, err
	}
	return allMet, table.Flush()
}

func nameOf(obj *unstructured.Unstructured) string {
	name := cmp.Or(obj.GetName(), "<unnamed>")
	if namespace := obj.GetNamespace(); namespace != "" {
		return namespace + "/" + name
	}
	return name
}

// printable writes control and formatting characters as Go escapes, so that an
// object's text can neither steer the terminal nor forge a line of the table.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if strconv.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
