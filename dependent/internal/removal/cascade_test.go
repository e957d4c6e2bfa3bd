package removal

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kubewait/kubewait/dependent/internal/record"
)

func TestWhatTheObjectsShowOfADeletion(t *testing.T) {
	for title, tc := range map[string]struct {
		signs
		sawBegin bool
		want     record.Cascade
	}{
		"nothing":                           {want: record.CascadeUnseen},
		"one is stripped":                   {signs: signs{stripped: "a"}, want: record.CascadeOrphan},
		"one is stripped, and one refers":   {signs: signs{stripped: "a", refers: true}, want: record.CascadeOrphan},
		"one is stripped, and one missing":  {signs: signs{stripped: "a", isCollected: true}, want: record.CascadeOrphan},
		"one refers":                        {signs: signs{refers: true}, want: record.CascadeDelete},
		"one is missing":                    {signs: signs{isCollected: true}, want: record.CascadeDelete},
		"a person has stripped one":         {signs{stripped: "a", refers: true}, true, record.CascadeDelete},
		"the informer has missed the start": {signs{stripped: "a"}, true, record.CascadeOrphan},
	} {
		assert.Equal(t, tc.want, tc.cascade(tc.sawBegin), title)
	}
}
