package apply

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/dependent/internal/marks"
)

func TestWhichChangesRestartPods(t *testing.T) {
	type edit = func(*appsv1.Deployment)
	newImage := func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = "web:2" }
	pause := func(d *appsv1.Deployment) { d.Spec.Paused = true }
	resume := func(d *appsv1.Deployment) { d.Spec.Paused = false }
	scale := func(n int32) edit { return func(d *appsv1.Deployment) { d.Spec.Replicas = &n } }
	holdBack := func(d *appsv1.Deployment) { d.Status.UpdatedReplicas = 0 }
	for name, tt := range map[string]struct {
		earlier, change []edit
		want            bool
	}{
		"an image":                     {change: []edit{newImage}, want: true},
		"an annotation of the Pods":    {change: []edit{func(d *appsv1.Deployment) { d.Spec.Template.Annotations = map[string]string{"a": "b"} }}, want: true},
		"an annotation of its own":     {change: []edit{func(d *appsv1.Deployment) { d.Annotations = map[string]string{"a": "b"} }}},
		"the size":                     {change: []edit{scale(3)}},
		"an image, with no Pods":       {earlier: []edit{scale(0)}, change: []edit{newImage, scale(2)}},
		"an image, while paused":       {earlier: []edit{pause}, change: []edit{newImage}},
		"the end of an idle pause":     {earlier: []edit{pause}, change: []edit{resume}},
		"the end of a pause with news": {earlier: []edit{pause, holdBack}, change: []edit{resume}, want: true},
	} {
		t.Run(name, func(t *testing.T) {
			before := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Status: appsv1.DeploymentStatus{Replicas: 2, UpdatedReplicas: 2}}
			before.Spec.Replicas, before.Spec.Template.Spec.Containers = new(int32(2)), []corev1.Container{{Name: "web", Image: "web:1"}}
			for _, change := range tt.earlier {
				change(before)
			}
			after, s := before.DeepCopy(), &Step{Settings: settingsFor(t, before)}
			for _, change := range tt.change {
				change(after)
			}
			change := NewChange(s, Update, before, after, Differences(marks.NamesOf(workflowName), before, after))
			assert.NotEmpty(t, change.Fields)
			assert.Equal(t, tt.want, change.RestartsPods)
		})
	}
}

func TestWhatAStoredObjectNeeds(t *testing.T) {
	for name, tt := range map[string]struct {
		drift      func(*corev1.ConfigMap)
		createOnly bool
		want       need
	}{
		"nothing":                      {drift: func(*corev1.ConfigMap) {}, want: needsNothing},
		"another's key":                {drift: func(c *corev1.ConfigMap) { c.Data["other"] = "1" }, want: needsNothing},
		"a value, under our manager":   {drift: func(c *corev1.ConfigMap) { c.Data["value"] = "2" }, want: needsApply},
		"our fields, with our values":  {drift: func(c *corev1.ConfigMap) { c.ManagedFields = nil }, want: needsApply},
		"the owner reference":          {drift: func(c *corev1.ConfigMap) { c.OwnerReferences = nil }, want: needsApply},
		"a value, under CreateOnly":    {drift: func(c *corev1.ConfigMap) { c.Data["value"] = "2" }, createOnly: true, want: needsNothing},
		"our labels, under CreateOnly": {drift: func(c *corev1.ConfigMap) { c.Labels = nil }, createOnly: true, want: needsMarks},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.settings.CreateOnly = tt.createOnly
			desired, _ := f.pass(config("a", "1"))
			s, live := f.step(), f.get("a")
			tt.drift(live)
			w, err := NewBatch(s, desired, nil).Objects[0].newWrite(t.Context(), live)
			require.NoError(t, err)
			assert.Equal(t, tt.want, needOf(s, w, 0))
			if tt.want == needsApply && hasWantedReferences(s, live) {
				assert.Equal(t, needsNothing, needOf(s, w, mismatchOf(s, w)), "the server's answer stands")
			}
		})
	}
}
