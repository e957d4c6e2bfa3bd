package workflows

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

func TestCreateOnlyObjectHasTheMarksOfItsPresentBuilders(t *testing.T) {
	o := newOperator(t)
	members := func() *dependent.Step[*App, []*corev1.ConfigMap] {
		return dependent.Objects("Members", &corev1.ConfigMap{}, from(func(app *App) (all []*corev1.ConfigMap) {
			for name := range strings.FieldsSeq(app.Spec.Value) {
				all = append(all, configMapAt("", name))
			}
			return all
		})).CreateOnly()
	}
	member, retained, position := configMapAt(o.ns, "member"), flowName+".retained", flowName+".position"
	app := o.start(members().OneAtATime().Cleanup(dependent.Retain)).create(ownerv1.OwnerSpec{Value: "member"})
	awaitReady(t, app)
	patch(t, app, `{"spec":{"value":"newcomer member"}}`)
	awaitReady(t, app)
	assert.Subset(t, get(t, member).Annotations, map[string]string{retained: "true", position: "1"})

	o.start(members()).settle(app)
	assert.NotContains(t, get(t, member).Annotations, retained)
	assert.NotContains(t, get(t, member).Annotations, position)
}

func TestFinishedCreateOnlyJobWithARandomDesiredCausesNoWrites(t *testing.T) {
	testbed.RequireWorkloads(t)
	o := newOperator(t)
	job := dependent.Object("Init", &batchv1.Job{}, from(func(*App) *batchv1.Job {
		job := &batchv1.Job{ObjectMeta: named("", "init"), Spec: batchv1.JobSpec{Template: podsOf("init")}}
		job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
		job.Spec.Template.Spec.Containers[0].Args = []string{rand.Text()}
		return job
	})).CreateOnly()
	app := o.start(job, new(database).step().After(job)).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.poke(app)

	settled := get(t, app)
	o.poke(app)
	unchanged(t, settled)
}
