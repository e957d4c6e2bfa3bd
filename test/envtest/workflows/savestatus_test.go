package workflows

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

var paced = waitfor.Reschedule(reschedule.Every(50 * time.Millisecond))

// A vendor chooses IDs, and cannot be searched. Its resource is lost unless the owner's note has the ID.
type vendor struct {
	creates, deletes atomic.Int32
	// duringCreate comes between a create and its save.
	duringCreate func(context.Context, *App)
	// isSaving is set just before each write of the ID.
	isSaving atomic.Bool
}

// Ensure ignores the error of the save, which must fail it all the same.
func (v *vendor) Ensure(ctx context.Context, app *App) (string, condition.Verdict, error) {
	if app.Status.Note != "" {
		return app.Status.Note, met, nil
	}
	id := fmt.Sprint("id-", v.creates.Add(1))
	if v.duringCreate != nil {
		v.duringCreate(ctx, app.DeepCopy())
	}
	_ = dependent.SaveStatus(ctx, func(app *App) {
		v.isSaving.Store(true)
		app.Status.Note = id
	})
	return "", pending, nil
}

func (v *vendor) Delete(_ context.Context, app *App) (condition.Verdict, error) {
	if app.Status.Note != "" {
		v.deletes.Add(1)
	}
	return met, nil
}

func (v *vendor) step(mode waitfor.Mode) *dependent.Step[*App, string] {
	return dependent.External("Database", v, mode).Timeout(time.Hour, waitfor.Fail())
}

func TestSavedIDOutlastsWhatHappensDuringTheCreate(t *testing.T) {
	t.Parallel()
	ownerEvents := testbed.Match{Resource: "owners"}
	for name, happen := range map[string]func(context.Context, *operator, *App){
		"an edit":    func(_ context.Context, o *operator, app *App) { patch(o.t, app, `{"spec":{"count":2}}`) },
		"a deletion": func(_ context.Context, o *operator, app *App) { remove(o.t, app) },
		"a label": func(ctx context.Context, o *operator, app *App) {
			o.sees(patch(o.t, app, `{"metadata":{"labels":{"new":"yes"}}}`))
			time.Sleep(100 * time.Millisecond)
			assert.NoError(o.t, ctx.Err(), "the call in flight is cancelled")
		},
		"a cache that lags": func(_ context.Context, o *operator, app *App) {
			time.AfterFunc(time.Second, o.Requests.HoldWatches(ownerEvents))
			patch(o.t, app, `{"spec":{"count":2}}`)
		},
		"writes that fail": func(_ context.Context, o *operator, _ *App) {
			o.Requests.Intercept(statusWrites, testbed.Times(5, testbed.Fail(http.StatusInternalServerError)))
		},
		"a reply that is lost": func(_ context.Context, o *operator, _ *App) {
			o.Requests.Intercept(statusWrites, testbed.Times(1, testbed.LoseReply()))
		},
		"the end of the call's time": func(ctx context.Context, _ *operator, _ *App) { <-ctx.Done() },
	} {
		for modeName, mode := range map[string]waitfor.Mode{"Reschedule": paced, "Poll": waitfor.Poll(50 * time.Millisecond)} {
			t.Run(name+" under "+modeName, func(t *testing.T) {
				o := newOperator(t)
				o.onReport = func(app *App, _ dependent.Report) { app.Status.Revision = "reported" }
				v := &vendor{duringCreate: func(ctx context.Context, app *App) { happen(ctx, o, app) }}
				step := v.step(mode)
				if name == "the end of the call's time" {
					step.CheckTimeout(time.Second)
				}
				app := o.start(step).create(ownerv1.OwnerSpec{})
				if name != "a deletion" {
					awaitReady(t, app)
					assert.Equal(t, "id-1", get(t, app).Status.Note)
					remove(t, app)
				}
				awaitGone(t, app)
				assert.EqualValues(t, 1, v.creates.Load())
				assert.Positive(t, v.deletes.Load())
			})
		}
	}
}

func TestNewLeaderWithALaggingCacheSeesTheSavedID(t *testing.T) {
	o, v := newOperator(t), &vendor{}
	app := o.start(v.step(paced)).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.Stop()
	app = get(t, app)
	app.Status.Note = ""
	require.NoError(t, testbed.Client().Status().Update(t.Context(), app))

	// The last leader's save arrives once this one's cache is loaded.
	var isSaved atomic.Bool
	o.beforePass = func() {
		if !isSaved.Swap(true) {
			time.AfterFunc(time.Second, o.Requests.HoldWatches(testbed.Match{Resource: "owners"}))
			app.Status.Note = "id-1"
			assert.NoError(t, testbed.Client().Status().Update(t.Context(), app))
		}
	}
	o.report.Store(new(dependent.Report))
	o.start(v.step(paced))
	testbed.Eventually(t, func(c *assert.CollectT) { assert.True(c, o.report.Load().Met()) })
	assert.EqualValues(t, 1, v.creates.Load())
}

func TestWorkIsNotDoneBeforeTheAuthorsFieldsAreStored(t *testing.T) {
	t.Parallel()
	for name, store := range map[string]waitfor.Store{"status": waitfor.StoreStatus, "annotation": waitfor.StoreAnnotation} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			var token atomic.Value
			token.Store("")
			o.options = append(o.options, waitfor.WithStore(store))
			o.onReport = func(app *App, _ dependent.Report) { app.Status.Note = cmp.Or(token.Load().(string), app.Status.Note) }
			issue := dependent.Do("Issue", func(context.Context, *App) (condition.Verdict, error) {
				token.Store("issued")
				return met, nil
			}, waitfor.Await())
			o.prepare(issue)
			o.Requests.Intercept(statusWrites, testbed.Fail(http.StatusInternalServerError))
			o.Run()
			app := o.create(ownerv1.OwnerSpec{})
			o.poke(app)
			o.Stop()

			token.Store("")
			o.start(issue)
			awaitReady(t, app)
			assert.Equal(t, "issued", get(t, app).Status.Note)
			await(t, app, func(c *assert.CollectT, app *App) { assert.Contains(c, app.Annotations[flowName+".record"], `"done"`) })
		})
	}
}

func TestSaveStatusNamesItsMisuse(t *testing.T) {
	o := newOperator(t)
	inDesired := dependent.Object("Config", configMapAt("", ""), func(ctx context.Context, _ *App) (*corev1.ConfigMap, error) {
		return nil, dependent.SaveStatus(ctx, func(*App) {})
	})
	ofOtherType := dependent.Do("Call", func(ctx context.Context, _ *App) (condition.Verdict, error) {
		_ = dependent.SaveStatus(ctx, func(*corev1.Pod) {})
		return met, nil
	}, waitfor.Await())
	app := o.start(inDesired, ofOtherType).create(ownerv1.OwnerSpec{})
	assert.Contains(t, awaitReason(t, app, "Config", "Failed"), "works only in Ensure, Delete")
	assert.Contains(t, awaitReason(t, app, "Call", "Failed"), "takes the owner, a *ownerv1.Owner")
}

func TestRetainWhenSeesWhatTheBackupHasSaved(t *testing.T) {
	t.Parallel()
	for _, result := range []string{"done", "failed"} {
		t.Run(result, func(t *testing.T) {
			o, db := newOperator(t), &database{}
			step := db.step().RetainWhen(func(_ context.Context, app *App) (bool, error) {
				return app.Status.Note == "failed" || app.Status.Note == "" && result == "done", nil
			})
			app := o.start(step, dependent.OnDelete("Backup", func(ctx context.Context, _ *App) (condition.Verdict, error) {
				return met, dependent.SaveStatus(ctx, func(app *App) { app.Status.Note = result })
			}, waitfor.Await()).After(step)).create(ownerv1.OwnerSpec{})
			awaitReady(t, app)
			remove(t, app)
			awaitGone(t, app)
			assert.Equal(t, result == "failed", db.exists.Load())
		})
	}
}

func TestPollStoresNoEarlierWorkAsDoneWithoutTheAuthorsFields(t *testing.T) {
	o, db := newOperator(t), newService("")
	o.onReport = func(app *App, _ dependent.Report) { app.Status.Note = "reported" }
	db.answer("", pending, nil)
	issue := dependent.Do("Issue", from(func(*App) condition.Verdict { return met }), waitfor.Await())
	app := o.start(issue, db.step("Database").After(issue).Mode(waitfor.Poll(50*time.Millisecond))).create(ownerv1.OwnerSpec{})
	awaitReason(t, app, "Database", "Waiting")
	assert.NotContains(t, asJSON(t, get(t, app).Status), "once=true")

	db.answer("", met, nil)
	awaitReady(t, app)
	assert.Regexp(t, "once=true.*reported", asJSON(t, get(t, app).Status))
}

func TestLostValueThatIsReadInSaveStatusIsAnErrorAndNoDeadlock(t *testing.T) {
	o := newOperator(t)
	network := newService("net-1").step("Network").Once()
	note := dependent.Do("Note", func(ctx context.Context, _ *App) (condition.Verdict, error) {
		return pending, dependent.SaveStatus(ctx, func(app *App) { app.Status.Note, _ = network.Value(ctx) })
	}, waitfor.Await()).After(network)
	app := o.start(network, note).create(ownerv1.OwnerSpec{})
	awaitReason(t, app, "Note", "Waiting")
	o.start(network, note)
	assert.Contains(t, awaitReason(t, app, "Note", "Failed"), "before SaveStatus")
}

func TestARefusedSaveHoldsADeletionWithItsCauseAndNoTimer(t *testing.T) {
	o, v := newOperator(t), &vendor{}
	o.prepare(v.step(paced).RetainWhen(func(context.Context, *App) (bool, error) { return false, nil }))
	var isRefused atomic.Bool
	isRefused.Store(true)
	o.Requests.Intercept(statusWrites, func(ctx context.Context, r testbed.Request, send testbed.Send) (*http.Response, error) {
		if v.isSaving.Swap(false) && isRefused.Load() {
			return testbed.Fail(http.StatusForbidden)(ctx, r, send)
		}
		return send()
	})
	o.Run()
	app := o.create(ownerv1.OwnerSpec{})
	awaitReason(t, app, "Database", "CheckFailed")
	remove(t, app)
	assert.Contains(t, awaitReason(t, app, "Database", "CheckFailed"), "SaveStatus")
	isRefused.Store(false)
	awaitGone(t, app)
	assert.EqualValues(t, []int32{1, 1}, []int32{v.creates.Load(), v.deletes.Load()})
}
