package status

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func waiting(suffix string) metav1.Condition {
	return metav1.Condition{Type: "A", Status: "False", Reason: "Waiting", Message: "soon [" + suffix + " generation=1]", ObservedGeneration: 1}
}

var (
	secondAttempt = waiting("since=2000-01-01T00:00:00Z attempt=2")
	thirdAttempt  = waiting("since=2000-01-01T00:00:00Z attempt=3")
	restarted     = waiting("since=2000-01-01T00:09:00Z attempt=1")
	namesakes     = waiting("since=2000-01-01T00:09:00Z key=theirs")
)

func TestOnlySomebodyElsesChangeUndoesADecision(t *testing.T) {
	pruned := thirdAttempt
	pruned.ObservedGeneration = 0
	saved, unsaved := decision{condition: thirdAttempt}, decision{condition: thirdAttempt, storedInstead: &noCondition}
	for title, tc := range map[string]struct {
		last   decision
		stored metav1.Condition
		want   bool
	}{
		"as saved":                 {saved, thirdAttempt, false},
		"with no generation field": {saved, pruned, false},
		"not saved yet":            {unsaved, noCondition, false},
		"its reply was lost":       {unsaved, thirdAttempt, false},
		"a lagging cache":          {unsaved, secondAttempt, false},
		"kept in memory":           {decision{condition: thirdAttempt, isMemoryOnly: true}, noCondition, false},
		"removed":                  {saved, noCondition, true},
		"replaced":                 {unsaved, restarted, true},
	} {
		assert.Equal(t, tc.want, tc.last.isForeignChange(tc.stored), title)
	}
}

func TestWhatAnUndoneWaitGoesOnFrom(t *testing.T) {
	removedOnce := &overwrite{erased: thirdAttempt, written: restarted}
	due, notDue := waiting("since=2000-01-01T00:00:00.000Z attempt=2"), waiting("since=2000-01-01T00:00:00.000Z attempt=2 next=2000-01-01T01:00:00.000Z")
	met := metav1.Condition{Type: "A", Status: "True", Reason: "Met", ObservedGeneration: 1}
	for title, tc := range map[string]struct {
		last         decision
		stored, want metav1.Condition
		isRepeated   bool
	}{
		"removed once":               {decision{condition: thirdAttempt}, noCondition, noCondition, false},
		"edited once":                {decision{condition: thirdAttempt}, restarted, restarted, false},
		"taken by a namesake":        {decision{condition: thirdAttempt}, namesakes, thirdAttempt, false},
		"removed again":              {decision{condition: restarted, overwrite: removedOnce}, noCondition, thirdAttempt, true},
		"moved on by another leader": {decision{condition: secondAttempt, overwrite: removedOnce}, thirdAttempt, thirdAttempt, false},
		"ended by another leader":    {decision{condition: notDue}, met, due, false},
		"ended by an eraser":         {decision{condition: notDue, overwrite: &overwrite{written: restarted, isRepeated: true}}, met, due, true},
		"removed ever after":         {decision{condition: restarted, overwrite: &overwrite{written: restarted, isRepeated: true}}, noCondition, restarted, true},
	} {
		tc.last.isWait = true
		tc.last.noteForeignChange(tc.stored, 1)
		assert.Equal(t, tc.want, tc.last.condition, title)
		assert.Equal(t, tc.isRepeated, tc.last.isOverwrittenAgain(), title)
	}
}

func TestALeaderThatLosesARaceCountsNoOverwrite(t *testing.T) {
	theirThird := waiting("since=2000-01-01T00:00:00Z attempt=3 next=2000-01-01T01:00:00Z")
	ourThird := waiting("since=2000-01-01T00:00:00Z attempt=3 next=2000-01-01T01:00:01Z")
	met := metav1.Condition{Type: "A", Status: "True", Reason: "Met"}
	for title, last := range map[string]decision{
		"to begin the wait":       {condition: restarted, storedInstead: &noCondition},
		"to begin the wait again": {condition: restarted, storedInstead: &met},
		"to save an attempt":      {condition: ourThird, storedInstead: &secondAttempt},
	} {
		last.isWait = true
		last.noteForeignChange(theirThird, 1)
		assert.Equal(t, theirThird, last.condition, title)
		assert.Nil(t, last.overwrite, title)
	}
}

func TestOnlyNewsIsWrittenAtOnceAgainstAnEraser(t *testing.T) {
	lost := &overwrite{written: secondAttempt, isRepeated: true}
	assert.Equal(t, Substantial, (&decision{condition: thirdAttempt}).importanceOver(noCondition, 1, false))
	assert.Equal(t, Wording, (&decision{condition: thirdAttempt, overwrite: lost}).importanceOver(noCondition, 1, false))
	assert.Equal(t, Substantial, (&decision{condition: restarted, overwrite: lost}).importanceOver(noCondition, 1, false))
}
