package apply

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestLoopOutlastsAPostponedWriteThatIsLateAndFails(t *testing.T) {
	l, now := &limiter{}, time.Now()
	ask := func() bool {
		isAllowed, _ := l.ask(now, repairGap, "Config", "ConfigMap shop/config")
		return isAllowed
	}
	for ask() {
		l.wrote(now, "something keeps changing it")
	}
	now = now.Add(time.Hour)
	assert.True(t, ask())
	assert.True(t, ask(), "the second try")
	assert.True(t, l.isInLoop())

	l.wrote(now, "something keeps changing it")
	now = now.Add(time.Hour)
	assert.True(t, ask())
	assert.False(t, l.isInLoop(), "after an hour with no write")
}
