package record

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubewait/kubewait/dependent/internal/graph"
	"github.com/kubewait/kubewait/dependent/internal/marks"
)

var (
	recordsOwner = marks.Owner{Namespace: "shop", Name: "web", UID: "present"}
	database     = Step{ExternalKind, "Database"}
)

// validPartOf returns what a workflow with the one step Database, formerly Store, takes from a record.
func validPartOf(stored Record) Record {
	w := &Workflow{Graph: &graph.Graph{}, Steps: []DeclaredStep{{Step: database}}}
	w.Graph.Add(database.Name, []string{"Store"}, nil)
	return *validPart(w, stored, recordsOwner)
}

func TestRecordIsBounded(t *testing.T) {
	var stored Record
	stored.Set(Step{"a b c", "Garbled"}, nil)
	stored.Set(Step{ExternalKind, "not a name"}, nil)
	for i := range 2 * maxObjects {
		stored.setJob(fmt.Sprint("shop/job-", i), JobEnd{})
		stored.Set(Step{fmt.Sprint("v1 Kind", i%100), fmt.Sprint("Step", i)}, nil)
	}
	r := validPartOf(stored)
	assert.Len(t, r.Jobs, maxObjects)
	assert.Len(t, r.Steps, maxUndeclaredSteps)
	assert.False(t, r.Has(Step{"a b c", "Garbled"}))
	assert.False(t, r.Has(Step{ExternalKind, "not a name"}))

	stored = Record{}
	for i := range 100 {
		stored.Set(Step{fmt.Sprint("v1 Kind", i), "Step"}, nil)
	}
	assert.Len(t, validPartOf(stored).Steps, maxUndeclaredKinds)
}

func TestManyNamespacesCostOneList(t *testing.T) {
	var namespaces []string
	for i := range maxNamespaces + 1 {
		namespaces = append(namespaces, fmt.Sprint("tenant-", i))
	}
	few, many := Step{"v1 Secret", "Few"}, Step{"v1 Secret", "Many"}
	r := validPartOf(Record{Steps: stepList{{few, []string{"b", "Not/One", "a", "b"}}, {many, namespaces}}})
	assert.Equal(t, stepList{{few, []string{"a", "b"}}, {many, []string{EveryNamespace}}}, r.Steps)
}

func TestFinishedWorkIsOnlyForItsOwner(t *testing.T) {
	stored := Record{Owner: "shop/web", UID: "present", Jobs: JobEnds{"shop/job": {}}, Gone: []string{"Store", "Unknown"},
		Teardown: Teardown{UID: "present", Cascade: CascadeOrphan}}
	same := validPartOf(stored)
	assert.Equal(t, []string{database.Name}, same.Gone)
	assert.Equal(t, CascadeOrphan, same.Teardown.Cascade)

	stored.UID, stored.Teardown.UID = "earlier", "earlier"
	restored := validPartOf(stored)
	assert.Equal(t, stored.Jobs, restored.Jobs)
	assert.Zero(t, restored.Teardown)
	assert.Equal(t, Restore{Earlier: []EarlierOwner{{"shop", "earlier"}}, Stage: RestoreUnchecked}, restored.Restore)

	stored.Owner, stored.Jobs, stored.Restore = "depot/web", JobEnds{"depot/job": {}}, Restore{Earlier: []EarlierOwner{{"depot", "first"}}}
	moved := validPartOf(stored)
	assert.Equal(t, JobEnds{"shop/job": {}}, moved.Jobs)
	assert.Equal(t, []EarlierOwner{{"depot", "first"}, {"depot", "earlier"}}, moved.Restore.Earlier)

	stored.Owner = "shop/original"
	assert.Equal(t, Record{Format: format, Owner: "shop/web", UID: "present"}, validPartOf(stored))
}

// wholeRecord has a value in each field, which validPart keeps for recordsOwner.
func wholeRecord(t *testing.T) Record {
	names, byName := func() []string { return []string{database.Name} }, func() map[string]string { return map[string]string{database.Name: "a"} }
	r := Record{
		Format: format, Owner: "shop/web", UID: "present",
		Restore: Restore{Earlier: []EarlierOwner{{"shop", "earlier"}}, Stage: RestoreApplying, Void: names(), Checked: names()},
		Steps:   stepList{{Step{"v1 Secret", "Login"}, []string{"far"}}},
		Gone:    names(), Unstarted: names(), WasReady: names(), Unreferenced: []string{"Login"},
		Jobs: JobEnds{"shop/job": {}}, Done: byName(), Secrets: byName(), TakenOver: byName(), Salt: "salt",
		Teardown: Teardown{UID: "present", Cascade: CascadeOrphan, Finished: names(), Retained: names()},
	}
	for field, value := range reflect.ValueOf(r).Fields() {
		require.False(t, value.IsZero(), "give %s a value here", field.Name)
	}
	return r
}

func TestEveryFieldOutlastsARestart(t *testing.T) {
	whole := wholeRecord(t)
	stored, isDecoded := decode(whole.encode())
	require.True(t, isDecoded)
	assert.Equal(t, whole, validPartOf(stored))
}

func TestEveryFieldOutlastsAReplaceOfTheOwner(t *testing.T) {
	want, r := wholeRecord(t), validPartOf(Record{})
	r.fillFrom(new(wholeRecord(t)))
	want.Unstarted = nil // A missing record proves nothing.
	assert.Equal(t, want, r)
}

func TestEveryEarlierFormatWithThisShapeIsDecoded(t *testing.T) {
	for number := 3; number <= format; number++ {
		_, isDecoded := decode(fmt.Sprintf(`{"format":%d}`, number))
		assert.True(t, isDecoded, number)
	}
}
