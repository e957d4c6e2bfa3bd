package pass

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/mistake"
	"github.com/kubewait/kubewait/dependent/internal/panics"
)

// authorStatus has the status fields that the author saves during a pass. Steps share the owner, so each save
// gives the later calls a new copy, and the caller's owner gets the fields in the report stage.
type authorStatus struct {
	// saving is held during a save. It guards copiers, and the unsavedStatus of the owner's memory.
	saving sync.Mutex
	// copiers put what has been saved on an owner, the earliest first.
	copiers []func(client.Object) error

	mu    sync.Mutex
	shown client.Object
}

// shownOwner returns the owner as the author's functions are given it.
func (p *pass) shownOwner() client.Object {
	p.status.mu.Lock()
	defer p.status.mu.Unlock()
	return p.status.shown
}

// maySaveKey has the run whose function may call SaveStatus.
type maySaveKey struct{}

// SaveStatus serves dependent.SaveStatus.
func SaveStatus[O client.Object](ctx context.Context, change func(O)) (err error) {
	run, _ := ctx.Value(runKey{}).(*stepRun)
	if run == nil || ctx.Value(maySaveKey{}) != run {
		return mistake.Errorf("dependent.SaveStatus works only in Ensure, Delete, and the function of a Do or " +
			"OnDelete step: pass the context that it was given")
	}
	if _, fits := run.pass.owner.(O); !fits || change == nil {
		err = mistake.Errorf("dependent.SaveStatus needs a function that takes the owner, a %T", run.pass.owner)
	} else {
		err = saveStatus(ctx, run.pass, func(owner client.Object) {
			run.isChangingStatus.Store(true)
			defer run.isChangingStatus.Store(false)
			change(owner.(O))
		})
	}
	run.saveErr.Store(&err)
	return err
}

// saveStatus writes the changes that have failed before, and then these. What fails is kept for the next call.
func saveStatus(ctx context.Context, p *pass, changes ...func(client.Object)) (err error) {
	defer panics.Recover(ctx, &err)
	p.status.saving.Lock()
	defer p.status.saving.Unlock()
	unsaved := append(p.memory.unsavedStatus, changes...)
	for i, change := range unsaved {
		p.memory.unsavedStatus = unsaved[i+1:] // One that panics is dropped.
		saved, err := p.waits.SaveStatusNow(context.WithoutCancel(ctx), change)
		if saved.IsPassStale {
			p.record.SetStale()
		}
		if caller, isInCall := ctx.Value(maySaveKey{}).(*stepRun); isInCall && saved.HasChanges() {
			caller.hasChangedStatus.Store(true)
		}
		shown := p.shownOwner().DeepCopyObject().(client.Object)
		err = cmp.Or(err, saved.CopyTo(shown)) // Some fields may have been stored beside an error.
		p.status.copiers = append(p.status.copiers, saved.CopyTo)
		p.status.mu.Lock()
		p.status.shown = shown
		p.status.mu.Unlock()
		if err != nil {
			p.memory.unsavedStatus = unsaved[i:]
			return fmt.Errorf("SaveStatus: %w", err)
		}
	}
	p.memory.unsavedStatus = nil
	return nil
}

// countSaves returns how many saves the pass has tried.
func countSaves(p *pass) int {
	p.status.saving.Lock()
	defer p.status.saving.Unlock()
	return len(p.status.copiers)
}

// finishSavingStatus tries what is unsaved once more, and puts what is saved on the caller's owner. No step may
// be running.
func finishSavingStatus(ctx context.Context, p *pass) error {
	err := saveStatus(ctx, p)
	for _, copyTo := range p.status.copiers {
		err = errors.Join(err, copyTo(p.owner))
	}
	return err
}

// prepareCall comes before each call of a function that may save status fields. It sees to it that the owner which
// the function is given has all that earlier calls have saved, in this process or another.
func prepareCall(ctx context.Context, p *pass) error {
	if err := saveStatus(ctx, p); err != nil {
		return err
	}
	return p.record.ConfirmVersion(ctx)
}
