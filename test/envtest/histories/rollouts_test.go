package histories

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

func restartedPods(before, now object) bool {
	was, existed := before.whole.(*appsv1.Deployment)
	is, exists := now.whole.(*appsv1.Deployment)
	return existed && exists && !equality.Semantic.DeepEqual(was.Spec.Template, is.Spec.Template)
}

// contentOf describes what RestartOn follows in a step. It goes by what is stored, which CreateOnly may keep.
func (w situation) contentOf(s step) (content []string) {
	if w.isOff(s) {
		return []string{"off"}
	}
	for _, o := range objectsIn(w.spec, s) {
		content = append(content, fmt.Sprint(o, "=", w.now.objects[o].content))
		if s.kind == secrets {
			content = append(content, string(w.now.objects[o].uid))
		}
	}
	return content
}

// checkRollouts judges the Deployments that stay in their step, between two undisturbed situations. A release that adds
// or drops RestartOn restarts nothing, so only the steps that both follow count.
func (w situation) checkRollouts(earlier situation) *fault {
	for o, id := range w.wanted() {
		s, old, stored := w.step(id), earlier.now.objects[o], w.now.objects[o]
		keepsItsPods := old.uid == stored.uid || s.has(replaceOrphaning)
		if o.kind() != deployments || earlier.wanted()[o] != id || !keepsItsPods {
			continue
		}
		oldInputs, inputs := []string{old.content}, []string{stored.content}
		for _, source := range w.argumentsOf(s, restartOn) {
			if slices.Contains(earlier.step(id).uses, use{restartOn, source.id}) {
				oldInputs = append(oldInputs, fmt.Sprint(earlier.contentOf(earlier.step(source.id))))
				inputs = append(inputs, fmt.Sprint(w.contentOf(source)))
			}
		}
		restarted, changed := restartedPods(old, stored), !slices.Equal(oldInputs, inputs)
		// The webhook changes the image of any write, so it is a cause of its own.
		if restarted != changed && (changed || !w.webhookRuns) {
			return broke(podsRestartForACause, "%s went from %v to %v, and restarted: %t",
				o, oldInputs, inputs, restarted)
		}
	}
	return nil
}
