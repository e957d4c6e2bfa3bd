package watch

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubewait/kubewait/condition"
)

func TestNoOwnerThatSharesAVerdictMissesAChange(t *testing.T) {
	for title, change := range map[string]func(*rig) write{
		"of the verdict": func(r *rig) write { return r.store("x", "ready=yes", "") },
		"to no object":   func(r *rig) write { return r.remove("x") },
	} {
		t.Run(title, func(t *testing.T) {
			inRig(t, func(t *testing.T, r *rig) {
				r.store("x", "ready=no", "").toAll()
				var owners []owner
				for i := range minToShareVerdicts {
					owners = append(owners, r.owner(strconv.Itoa(i)))
					require.False(t, owners[i].isMet("x", verdictOnly))
				}
				r.store("x", "ready=no,tick=1", "").toAll()
				require.NotNil(t, owners[0].Subscriber.subscriptions[0].topic.sharedVerdicts)

				newcomer, forTick := r.owner("newcomer"), verdictOnly
				forTick.Condition = condition.Field("{.data.tick}", "2")
				require.False(t, newcomer.isMet("x", forTick))
				r.store("x", "ready=no,tick=2", "").toAll()
				assert.True(t, newcomer.wasWoken())
				assert.False(t, owners[0].wasWoken())

				r.watches.index.Close(newcomer.Subscriber)
				r.store("x", "ready=no,tick=3", "").toAll()
				change(r).toAll()
				for _, o := range owners {
					assert.True(t, o.wasWoken())
				}
			})
		})
	}
}
