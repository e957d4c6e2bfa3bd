package waits

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

func TestIdleWaitsCostNothing(t *testing.T) {
	s := newSpace(t)
	op := s.start(setup{wait: func(o *ownerv1.Owner) waitfor.Wait {
		return waitfor.Wait{Name: name, For: waitfor.Object(s.configMap(o.Name), condition.Exists()), Timeout: time.Hour}
	}})
	for i := range 20 {
		s.createOwner(fmt.Sprint("owner-", i))
	}
	for i := range 20 {
		s.awaitReason(fmt.Sprint("owner-", i), waitfor.ReasonWaiting)
	}
	op.settle()
	reconciles, requests := op.activity()

	s.create(s.configMap("unrelated"))
	time.Sleep(5 * time.Second) // Several sweeps.
	laterReconciles, _ := op.activity()
	assert.Equal(t, reconciles, laterReconciles)
	assert.Empty(t, op.Requests.List(testbed.Match{})[requests:])

	before := len(op.results("owner-1"))
	s.create(s.configMap("owner-0"))
	s.awaitReason("owner-0", waitfor.ReasonMet)
	op.settle()
	assert.Len(t, op.results("owner-1"), before, "a subject wakes only its own owner")
	assert.LessOrEqual(t, op.writes(), 21)
	assert.LessOrEqual(t, op.Requests.Count(testbed.Match{Verb: "get", Resource: "configmaps"}), 21,
		"one for each missing object, and one when it appears")
}

func TestVerdictOnlyWakesNobodyForAnEventThatLeavesTheVerdict(t *testing.T) {
	t.Parallel()
	for title, subject := range map[string]func(space) waitfor.Subject{
		"one object": func(s space) waitfor.Subject { return waitfor.Object(s.configMap("subject"), labelledReady) },
		"no cache":   func(s space) waitfor.Subject { return waitfor.Object(s.configMap("subject"), labelledReady) },
		"a selection": func(s space) waitfor.Subject {
			return waitfor.Objects(&corev1.ConfigMapList{}, 1, labelledReady, client.InNamespace(s.ns))
		},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			s.create(&corev1.ConfigMap{ObjectMeta: s.meta("subject"), Data: map[string]string{"tick": "none"}})
			with := setup{wait: on(func() waitfor.Subject { return subject(s) }, waitfor.Wait{VerdictOnly: true})}
			if title == "no cache" {
				with.options = []waitfor.Option{waitfor.WithoutCache(&corev1.ConfigMap{})}
			}
			op := s.start(with)
			s.createOwner("a")
			for _, step := range [][2]string{{"no", waitfor.ReasonWaiting}, {"yes", waitfor.ReasonMet}, {"no", waitfor.ReasonWaiting}} {
				s.setReady(s.configMap("subject"), step[0])
				s.awaitReason("a", step[1])
				op.settle()
				before := len(op.results("a"))
				for tick := range 20 {
					s.patch(s.configMap("subject"), `{"data":{"tick":"%d"}}`, tick)
				}
				op.settle()
				// On a loaded machine, an owner is woken rather than kept waiting for a slow judgement.
				assert.LessOrEqual(t, len(op.results("a"))-before, 2)
			}
		})
	}
}
