package dependent

import (
	"fmt"
	"slices"
	"strings"
)

const (
	green = "fill:#d4edda,stroke:#28a745,color:#000"
	amber = "fill:#fff3cd,stroke:#d39e00,color:#000"
	red   = "fill:#f8d7da,stroke:#dc3545,color:#000"
	grey  = "fill:#e9ecef,stroke:#6c757d,color:#000"
)

func colourOf(state StepState) string {
	switch state {
	case StepReady:
		return green
	case StepWaiting, StepReleased, StepDeleting:
		return amber
	case StepErrored, StepTimedOut, StepFailed:
		return red
	default:
		return grey
	}
}

// Mermaid draws the steps as a Mermaid flowchart, with an arrow from each step to
// those after it. Objects are boxes, External steps cylinders, Wait steps hexagons,
// and Do and OnDelete steps rounded. An optional step has a dashed border, and
// AfterIfIncluded a dotted arrow.
func (w *Workflow[O]) Mermaid() string {
	if w == nil || w.workflow == nil {
		return draw(nil, nil)
	}
	return draw(w.workflow.graph.nodes, nil)
}

// Mermaid draws the workflow as [Workflow.Mermaid] does, with each step's state.
func (r Report) Mermaid() string {
	if r.workflow == nil {
		return draw(nil, nil)
	}
	return draw(r.workflow.graph.nodes, r.Steps())
}

func draw(nodes []*node, results []StepResult) string {
	var chart strings.Builder
	chart.WriteString("flowchart TD\n")
	for _, n := range nodes {
		// A step's name may be a keyword, such as "end", so it is only ever a label.
		lines := []string{n.name}
		if n.hasObjects() {
			lines = append(lines, n.objects.Kind.GVK.Kind)
		}
		var style []string
		if results != nil {
			lines = append(lines, string(results[n.index].State))
			style = append(style, colourOf(results[n.index].State))
		}
		if n.hasSwitch() {
			style = append(style, "stroke-dasharray:4")
		}
		for i := range lines {
			lines[i] = escapeLabel(lines[i])
		}
		fmt.Fprintf(&chart, "    s%d"+n.action.traits().shape+"\n", n.index, strings.Join(slices.Compact(lines), "<br>"))
		if style != nil {
			fmt.Fprintf(&chart, "    style s%d %s\n", n.index, strings.Join(style, ","))
		}
	}
	for _, n := range nodes {
		for _, parent := range n.parents {
			arrow := "-->"
			if slices.Contains(n.optionalParents, parent) {
				arrow = "-.->"
			}
			fmt.Fprintf(&chart, "    s%d %s s%d\n", parent.index, arrow, n.index)
		}
	}
	return chart.String()
}

// escapeLabel writes all but letters and digits as entities, since Mermaid reads
// both HTML and Markdown in a label.
func escapeLabel(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '-' {
			escaped.WriteRune(r)
		} else {
			fmt.Fprintf(&escaped, "#%d;", r)
		}
	}
	return escaped.String()
}
