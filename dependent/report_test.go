package dependent_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
)

func TestUsersTextStaysText(t *testing.T) {
	verdict := condition.Verdict{State: condition.Pending, Message: "a\tb\nB  Ready \x1b[2J\u202e%s\xff\"] --> x"}
	end := external("end", answering(&verdict))
	report := newFixture(t, end, gate("a_b_.c", &met).After(end).IncludeWhen(always(true))).reconcile()

	assert.Equal(t, "STEP    STATE    MESSAGE\n"+
		"end     Waiting  a b B Ready [2J %s\uFFFD\"] --> x\n"+
		"a_b_.c  Blocked  waits for end\n", report.String())
	assert.Equal(t, `flowchart TD
    s0[("end<br>Waiting")]
    style s0 fill:#fff3cd,stroke:#d39e00,color:#000
    s1{{"a#95;b#95;#46;c<br>Blocked"}}
    style s1 fill:#e9ecef,stroke:#6c757d,color:#000,stroke-dasharray:4
    s0 --> s1
`, report.Mermaid())
}

func TestZeroReportPrints(t *testing.T) {
	assert.Equal(t, "STEP  STATE  MESSAGE\n", dependent.Report{}.String())
	assert.Equal(t, "flowchart TD\n", dependent.Report{}.Mermaid())
	assert.False(t, dependent.Report{}.Proceed())
}
