package status

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestATableActsAsAMapAtEverySize(t *testing.T) {
	for _, size := range []int{3, shortTable + 9, 99} {
		dice := rand.New(rand.NewPCG(1, uint64(size)))
		got, want := table[int, int]{}, map[int]int{}
		for step := range 500 {
			if key := dice.IntN(size); dice.IntN(4) == 0 {
				got.delete(key)
				delete(want, key)
			} else {
				*got.at(key), want[key] = step, step
			}
			require.Equal(t, slices.Sorted(maps.Keys(want)), slices.Sorted(slices.Values(got.keys())))
			for key, value := range want {
				require.Equal(t, value, *got.find(key))
			}
		}
	}
}
