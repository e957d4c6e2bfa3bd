package histories

// checkWhatIsKept compares the objects of a living owner with those from before the event.
func (w situation) checkWhatIsKept(e event, before snapshot) *fault {
	for _, o := range before.ids() {
		stored := before.objects[o]
		isDeletedByOthers := e.doesTo(o, deleteByHand) || e.doesTo(o, removePlanted) && stored.isForeign() ||
			o.kind() == widgets && e.includes(uninstall)
		if w.now.hasLost(o, stored) && !isDeletedByOthers && w.whyKeep(o, stored) != "" {
			return broke(nothingIsLost, "%s was deleted, though %s", o, w.whyKeep(o, stored))
		}
	}
	for o, id := range w.wanted() {
		old, stored := before.objects[o], w.now.objects[o]
		switch {
		case !w.step(id).has(createOnly) || stored.uid == "" || e.doesTo(o, editByHand, editByWebhook):
		case stored.uid != old.uid && stored.form != formOf(w.spec, o):
			return broke(workflowSettles, "%s was created with %s, not %s", o, stored.form, formOf(w.spec, o))
		// The webhook changes the image of any write, and so of one that only brings the marks up to date.
		case stored.uid == old.uid && (stored.form != old.form || restartedPods(old, stored) && !w.webhookRuns):
			return broke(objectsAreLeftAlone, "%s was changed, though %s is CreateOnly", o, id)
		}
	}
	return nil
}
