package removal

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/dependent/internal/write"
)

func TestWhatTheWorkflowTakesOffAnObject(t *testing.T) {
	owner := marks.Owner{APIVersion: "v1", Kind: "Owner", Name: "web", UID: "owner"}
	names := marks.NamesOf("shop.example.com/app")
	toOwner, toItself, toOther := owner.Reference(), metav1.OwnerReference{UID: "job"}, metav1.OwnerReference{UID: "other"}
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{
		UID: toItself.UID, Finalizers: []string{names.Workflow, "theirs"},
		OwnerReferences: []metav1.OwnerReference{toOwner, toItself, toOther},
	}}
	kind, err := kinds.Of(clientgoscheme.Scheme, job)
	require.NoError(t, err)
	step := &apply.Step{Settings: &apply.Settings{Kind: kind}, Shared: &apply.Shared{Owner: owner, Names: names}}

	theirs := &[]string{"theirs"}
	for disposal, want := range map[Disposal]write.Metadata{
		// The reference to itself is from format 3. With only the one to its owner, it would not outlast a backup.
		Undecided:     {OwnerReferences: &[]metav1.OwnerReference{toOther}},
		KeepWithOwner: {OwnerReferences: &[]metav1.OwnerReference{toOther}},
		KeepForGood:   {Finalizers: theirs, OwnerReferences: &[]metav1.OwnerReference{toOther}},
		Collect:       {Finalizers: theirs, OwnerReferences: &[]metav1.OwnerReference{toOwner, toOther}},
		Delete:        {Finalizers: theirs},
	} {
		assert.Equal(t, want, cleaningPatch(step, job, disposal), "disposal %d", disposal)
	}
}
