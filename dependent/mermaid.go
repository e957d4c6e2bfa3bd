package dependent

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubewait/kubewait/dependent/internal/pass"
)

const (
	green = "fill:#d4edda,stroke:#28a745,color:#000"
	amber = "fill:#fff3cd,stroke:#d39e00,color:#000"
	red   = "fill:#f8d7da,stroke:#dc3545,color:#000"
	grey  = "fill:#e9ecef,stroke:#6c757d,color:#000"
)

func colourOf(state pass.State) string {
	switch state {
	case pass.Ready:
		return green
	case pass.Waiting, pass.Released, pass.Deleting:
		return amber
	case pass.Errored, pass.TimedOut, pass.Failed:
		return red
	default:
		return grey
	}
}

// draw takes the state of each step, or nil.
func draw(steps []*pass.Step, states []pass.State) string {
	var chart strings.Builder
	chart.WriteString("flowchart TD\n")
	for index, step := range steps {
		// A step's name may be a keyword, such as "end", so it is only ever a label.
		lines := []string{step.Name}
		if step.HasObjects() {
			lines = append(lines, step.Settings.Kind.GVK.Kind)
		}
		var style []string
		if states != nil {
			lines = append(lines, string(states[index]))
			style = append(style, colourOf(states[index]))
		}
		if step.HasSwitch() {
			style = append(style, "stroke-dasharray:4")
		}
		for i := range lines {
			lines[i] = escapeLabel(lines[i])
		}
		fmt.Fprintf(&chart, "    s%d"+stepTypes[step.Type].shape+"\n", index, strings.Join(slices.Compact(lines), "<br>"))
		if style != nil {
			fmt.Fprintf(&chart, "    style s%d %s\n", index, strings.Join(style, ","))
		}
	}
	for index, step := range steps {
		for _, parent := range step.Node.Parents {
			arrow := "-->"
			if slices.Contains(step.OptionalParents, steps[parent.Index]) {
				arrow = "-.->"
			}
			fmt.Fprintf(&chart, "    s%d %s s%d\n", parent.Index, arrow, index)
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
