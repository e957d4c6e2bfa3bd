package text

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestClip(t *testing.T) {
	for _, tc := range []struct {
		text  string
		limit int
		want  string
	}{
		{"fits", 4, "fits"},
		{"too long", 6, "too…"},
		{"ééé", 5, "é…"},
		{"éééé", 6, "é…"},
		{"a\xff\xfeb", 9, "a\uFFFDb"},
		{"none", 2, ""},
	} {
		assert.Equal(t, tc.want, Clip(tc.text, tc.limit))
	}
}
