package dependent

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kubewait/kubewait/dependent/internal/objects"
)

var (
	recordsOwner = objects.Identity{Namespace: "shop", Name: "web", UID: "present"}
	database     = recordedStep{externalKind, "Database"}
)

// admitted returns what a workflow with the one step Database, formerly Store, takes from a record.
func admitted(stored record) record {
	n := &node{declaration: declaration{name: database.name}, recorded: database}
	w := &workflow{graph: graph{byName: map[string]*node{n.name: n, "Store": n}}}
	return w.admit(stored, recordsOwner)
}

func TestRecordIsBounded(t *testing.T) {
	var stored record
	stored.set(recordedStep{"a b c", "Garbled"}, nil)
	stored.set(recordedStep{externalKind, "not a name"}, nil)
	for i := range 2 * maxJobEnds {
		stored.setJob(fmt.Sprint("shop/job-", i), objects.JobEnd{})
		stored.set(recordedStep{fmt.Sprint("v1 Kind", i%100), fmt.Sprint("Step", i)}, nil)
	}
	r := admitted(stored)
	assert.Len(t, r.Jobs, maxJobEnds)
	assert.Len(t, r.Steps, maxUndeclaredSteps)
	assert.False(t, r.has(recordedStep{"a b c", "Garbled"}))
	assert.False(t, r.has(recordedStep{externalKind, "not a name"}))

	stored = record{}
	for i := range 100 {
		stored.set(recordedStep{fmt.Sprint("v1 Kind", i), "Step"}, nil)
	}
	assert.Len(t, admitted(stored).Steps, maxUndeclaredKinds)
}

func TestManyNamespacesCostOneList(t *testing.T) {
	var namespaces []string
	for i := range maxNamespaces + 1 {
		namespaces = append(namespaces, fmt.Sprint("tenant-", i))
	}
	few, many := recordedStep{"v1 Secret", "Few"}, recordedStep{"v1 Secret", "Many"}
	r := admitted(record{Steps: stepList{{few, []string{"b", "Not/One", "a", "b"}}, {many, namespaces}}})
	assert.Equal(t, stepList{{few, []string{"a", "b"}}, {many, []string{everyNamespace}}}, r.Steps)
}

func TestFinishedWorkIsOnlyForItsOwner(t *testing.T) {
	stored := record{Owner: "shop/web", UID: "present", Jobs: map[string]objects.JobEnd{"shop/job": {}}, Gone: []string{"Store", "Unknown"},
		Teardown: teardownRecord{UID: "present", Cascade: cascadeOrphan}}
	same := admitted(stored)
	assert.Equal(t, []string{database.name}, same.Gone)
	assert.Equal(t, cascadeOrphan, same.Teardown.Cascade)

	stored.UID, stored.Teardown.UID = "earlier", "earlier"
	restored := admitted(stored)
	assert.Equal(t, stored.Jobs, restored.Jobs)
	assert.Zero(t, restored.Teardown)

	stored.Owner = "shop/original"
	assert.Equal(t, record{Format: recordFormat, Owner: "shop/web", UID: "present"}, admitted(stored))
}
