package histories

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/testbed"
)

// A teardown judges what follows the owner's deletion.
type teardown struct {
	run *run
	ending
	model model
	// before is the cluster just before the deletion.
	before snapshot
}

func (r *run) playEnding(ctx context.Context) error {
	end := teardown{r, r.history.ending, *r.model.Load(), r.last}
	r.log.Logger().Info("EVENT", "number", r.event.Load(), "deletion", end.policy)
	if end.deletion.down {
		r.stopOperator()
	} else {
		r.operator.killAt(end.deletion.killAtWrite)
	}
	if err := testbed.Client().Delete(ctx, r.blankOwner(), client.PropagationPolicy(end.policy)); err != nil {
		return err
	}
	if end.deletion.down {
		if err := r.startOperator(0); err != nil {
			return err
		}
	}
	if err := r.settle(ctx, end.checkNothingIsLost, func(snapshot) *fault { return nil }); err != nil {
		return err
	}

	r.event.Add(1)
	if end.release.down {
		r.stopOperator()
	}
	r.outside.Lock()
	r.outside.backupsMayFinish = true
	r.outside.Unlock()
	release := event{changes: []change{{verb: resume}, {verb: mend}}, restart: end.release}
	if err := r.begin(ctx, release, end.model.after(release)); err != nil {
		return err
	}
	if err := r.settle(ctx, end.checkNothingIsLost, end.awaited); err != nil {
		return err
	}
	state := r.state()
	if end.mayGoUnseen() {
		state = ""
	}
	r.states = append(r.states, "", state)
	return nil
}

func (t teardown) orphans() bool { return t.policy == metav1.DeletePropagationOrphan }

// orphaningShows reports whether the operator can know of it: it saw the deletion, or an
// object has lost its reference.
func (t teardown) orphaningShows() bool {
	for _, stored := range t.before.objects {
		if stored.whole != nil && metav1.IsControlledBy(stored.whole, t.before.owner) {
			return true
		}
	}
	return !t.mayGoUnseen()
}

func (t teardown) backups() (backups []step) {
	for _, s := range t.model.declared() {
		if s.kind == backup && t.model.isOn(s) {
			backups = append(backups, s)
		}
	}
	return backups
}

// isMoving reports whether the spec has the object in another step than the one that holds it.
// The cleanup policy of either may then apply.
func (t teardown) isMoving(o objectID, stored object) bool {
	to := t.model.wanted()[o]
	return to != "" && to != stored.holder
}

func (t teardown) checkNothingIsLost(now snapshot) *fault {
	for _, o := range t.before.ids() {
		stored := t.before.objects[o]
		switch {
		case now.stillHas(o, stored):
			continue
		case t.orphans() && t.orphaningShows():
			return t.run.broke(nothingIsLost, fmt.Sprintf("%s was deleted, though it was orphaned", o))
		case t.model.step(stored.holder).has(retain) && !t.isMoving(o, stored):
			return t.run.broke(nothingIsLost, fmt.Sprintf("%s was deleted, though it is retained", o))
		}
		for _, s := range t.backups() {
			if !now.done[s.id] && t.model.comesAfter(s, stored.holder) {
				return t.run.broke(nothingIsLost, fmt.Sprintf("%s was deleted before the backup %s had finished", o, s.id))
			}
		}
	}
	return nil
}

func (t teardown) awaited(now snapshot) *fault {
	if now.owner != nil {
		return t.run.broke(teardownIsExact, "the owner stays")
	}
	if t.orphans() || t.mayGoUnseen() {
		return nil
	}
	for _, s := range t.backups() {
		if !now.done[s.id] {
			return t.run.broke(teardownIsExact, fmt.Sprintf("the backup %s was not taken", s.id))
		}
	}
	for _, o := range now.ids() {
		stored := now.objects[o]
		isRetained := t.model.step(stored.holder).has(retain) || t.isMoving(o, stored) && t.model.step(t.model.wanted()[o]).has(retain)
		hasNoDelete := o.kind() == external && t.model.retired[stored.holder]
		if !isRetained && !hasNoDelete {
			return t.run.broke(teardownIsExact, fmt.Sprintf("%s of %s stays", o, stored.holder))
		}
	}
	return nil
}
