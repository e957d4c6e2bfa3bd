package histories

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

// A builder is the name of a method of dependent.Step. A remark in brackets tells two ways to call it apart.
type builder string

// These have constants because the model asks about them.
const (
	after              builder = "After"
	requires           builder = "Requires"
	afterIfIncluded    builder = "AfterIfIncluded"
	restartOn          builder = "RestartOn"
	formerly           builder = "Formerly"
	includeWhen        builder = "IncludeWhen"
	activeWhen         builder = "ActiveWhen"
	ifInstalled        builder = "IfInstalled"
	readyWhen          builder = "ReadyWhen"
	deletedWhen        builder = "DeletedWhen"
	retain             builder = "Cleanup(Retain)"
	retainWhenTrue     builder = "RetainWhen(true)"
	retainWhenFalse    builder = "RetainWhen(false)"
	checkTimeout       builder = "CheckTimeout"
	garbageCollect     builder = "Cleanup(GarbageCollect)"
	allowDataLoss      builder = "AllowDataLoss"
	rescheduleMode     builder = "Mode(Reschedule)"
	pollMode           builder = "Mode(Poll)"
	timeoutForever     builder = "Timeout(Forever)"
	timeoutFail        builder = "Timeout(Fail)"
	timeoutRequeue     builder = "Timeout(RequeueAfter)"
	timeoutProceed     builder = "Timeout(Proceed)"
	remember           builder = "Remember"
	key                builder = "Key"
	once               builder = "Once"
	stableFor          builder = "StableFor"
	createOnly         builder = "CreateOnly"
	oneAtATime         builder = "OneAtATime"
	beforeEachChange   builder = "BeforeEachChange"
	adopt              builder = "Adopt"
	replace            builder = "Replace"
	replaceOrphaning   builder = "ReplaceOrphaning"
	deleteInForeground builder = "DeleteInForeground"
)

// The times that builders are given. No promise needs anything to happen within one of them.
const (
	pace         = 100 * time.Millisecond
	stablePeriod = 300 * time.Millisecond
	deadline     = time.Second
)

// A builderEntry says how to draw one builder, how to call it, and which events show what it does.
type builderEntry struct {
	name builder
	// kinds are those of the steps that take it.
	kinds []kind
	// earlierKinds is set if its argument is an earlier step, which must have one of these kinds.
	earlierKinds []kind
	// chance is that of a step having it in the first release.
	chance float64
	// extraWeight has it picked more often for a release or a scene, as one that few histories can have needs.
	extraWeight int
	// A step that has it must have one of needs, and none of excludes.
	needs, excludes []builder
	// drawnWith are added along with it, since it shows little without one of them.
	drawnWith []builder
	// args returns its arguments, and is nil if it has none.
	args func(call) []any
	// scenes are played on a step that has it, or has just lost it.
	scenes []scene
}

// builderTable has every builder. It is set in init, because its entries refer to code that reads it.
var builderTable []builderEntry

func init() {
	var (
		objectKinds   = []kind{configMaps, secrets, claims, deployments, jobs, clusterRoles, widgets}
		resourceKinds = append(slices.Clone(objectKinds), external)
		livingKinds   = append(slices.Clone(resourceKinds), action, gate)
		allKinds      = append(slices.Clone(livingKinds), backup)
		checkedKinds  = []kind{external, gate}

		earlierStep = func(c call) []any { return []any{c.earlier} }
		values      = func(args ...any) func(call) []any { return func(call) []any { return args } }
		isWell      = condition.Not(condition.Field(".metadata.labels." + unwellLabel))

		heldByEarlier  = scene{{failFunction, earlier}, {edit, own}, {mend, own}}
		earlierIsOff   = scene{{switchOff, earlier}, {switchOn, earlier}}
		earlierIsIdle  = scene{{deactivate, earlier}, {activate, earlier}}
		offAndOn       = scene{{switchOff, own}, {switchOn, own}}
		failsAWhile    = scene{{failFunction, own}, {edit, later}, {mend, own}}
		unwellAWhile   = scene{{markUnwell, own}, {edit, later}, {mend, own}}
		immutableField = scene{{reshape, own}, {reshape, own}}
	)
	builderTable = []builderEntry{
		{
			name: after, kinds: allKinds, earlierKinds: livingKinds, chance: 0.2, args: earlierStep,
			scenes: []scene{heldByEarlier},
		},
		{
			name: requires, kinds: allKinds, earlierKinds: livingKinds, chance: 0.12, args: earlierStep,
			excludes: []builder{after, afterIfIncluded},
			scenes:   []scene{heldByEarlier, earlierIsOff, earlierIsIdle},
		},
		{
			name: afterIfIncluded, kinds: allKinds, earlierKinds: livingKinds, chance: 0.15, args: earlierStep,
			excludes: []builder{after},
			scenes: []scene{
				heldByEarlier, earlierIsOff, earlierIsIdle, {{failFunction, own}, {switchOff, earlier}, {mend, own}},
			},
		},
		{
			name: restartOn, kinds: []kind{deployments}, earlierKinds: []kind{configMaps, secrets}, chance: 0.6,
			extraWeight: 4, args: earlierStep,
			scenes: []scene{{{edit, earlier}}},
		},
		{
			// Adding it renames the step, so no first release has it.
			name: formerly, kinds: allKinds, extraWeight: 4, args: func(c call) []any { return c.formerNames },
			scenes: []scene{{{drop, own}}, offAndOn},
		},
		{
			name: includeWhen, kinds: allKinds, chance: 0.35,
			args:   func(c call) []any { return []any{c.included} },
			scenes: []scene{offAndOn, {{failIncludeWhen, own}, {switchOff, own}, {mend, own}}},
		},
		{
			name: activeWhen, kinds: allKinds, chance: 0.15,
			args: func(c call) []any { return []any{c.active} },
			scenes: []scene{
				{{deactivate, own}, {edit, own}, {activate, own}},
				{{deactivate, own}, {deleteByHand, own}, {activate, own}},
				{{deactivate, own}, {switchOff, own}},
			},
		},
		{
			name: ifInstalled, kinds: []kind{widgets}, chance: 0.5, extraWeight: 8,
			scenes: []scene{{{uninstall, own}, {install, own}}, {{uninstall, own}}},
		},
		{
			name: readyWhen, kinds: objectKinds, chance: 0.15,
			args: func(c call) []any {
				if c.step.kind.hasStatus() {
					return []any{condition.All(condition.Ready(), isWell)}
				}
				return []any{isWell}
			},
			scenes: []scene{unwellAWhile, {{markUnwell, own}, {edit, own}, {mend, own}}},
		},
		{
			name: deletedWhen, kinds: []kind{configMaps, secrets, claims, deployments, clusterRoles}, chance: 0.12,
			drawnWith: []builder{includeWhen}, args: values(isWell),
			scenes: []scene{
				{{addFinalizer, own}, {switchOff, own}, {mend, own}, {switchOn, own}},
				{{addFinalizer, own}, {markUnwell, own}, {switchOff, own}, {mend, own}},
				{{addFinalizer, own}},
			},
		},
		{
			name: retain, kinds: resourceKinds, chance: 0.15, extraWeight: 1, args: values(dependent.Retain),
			scenes: []scene{{{drop, own}}, offAndOn, {{retire, own}}},
		},
		{
			name: retainWhenTrue, kinds: resourceKinds, chance: 0.06, excludes: []builder{retain}, args: values(always(true)),
			scenes: []scene{{{drop, own}}, offAndOn, {{retire, own}}},
		},
		{
			name: retainWhenFalse, kinds: resourceKinds, chance: 0.06, excludes: []builder{retain}, args: values(always(false)),
			scenes: []scene{{{drop, own}}, offAndOn},
		},
		{name: checkTimeout, kinds: allKinds, chance: 0.05, args: values(time.Minute), scenes: []scene{failsAWhile}},
		{
			name: garbageCollect, kinds: objectKinds, chance: 0.2, args: values(dependent.GarbageCollect),
			scenes: []scene{{{drop, own}}},
		},
		{
			name: allowDataLoss, kinds: []kind{claims, external}, chance: 0.4, extraWeight: 3,
			scenes: []scene{{{drop, own}}, offAndOn, immutableField},
		},
		{
			name: rescheduleMode, kinds: allKinds, chance: 0.1,
			needs:  []builder{timeoutForever, timeoutRequeue, timeoutProceed},
			args:   values(waitfor.Reschedule(reschedule.Backoff{Initial: pace, Max: pace})),
			scenes: []scene{failsAWhile, {{edit, own}}, {{editByHand, own}}},
		},
		{
			name: pollMode, kinds: allKinds, chance: 0.05,
			needs: []builder{timeoutRequeue, timeoutProceed}, args: values(waitfor.Poll(pace)),
			scenes: []scene{failsAWhile, {{edit, own}}},
		},
		{
			name: timeoutForever, kinds: allKinds, chance: 0.04,
			needs: []builder{rescheduleMode}, args: values(waitfor.Forever, waitfor.Fail()),
			scenes: []scene{failsAWhile},
		},
		{
			// Under this policy only an event ends a timeout, and the paced modes have none.
			name: timeoutFail, kinds: allKinds, chance: 0.06,
			excludes: []builder{rescheduleMode, pollMode}, args: values(deadline, waitfor.Fail()),
			scenes: []scene{failsAWhile, unwellAWhile},
		},
		{
			name: timeoutRequeue, kinds: allKinds, chance: 0.02, args: values(deadline, waitfor.RequeueAfter(pace)),
			scenes: []scene{failsAWhile, unwellAWhile},
		},
		{
			name: timeoutProceed, kinds: allKinds, chance: 0.08, args: values(deadline, waitfor.Proceed()),
			scenes: []scene{failsAWhile, unwellAWhile, {{reshape, own}, {edit, later}, {reshape, own}}},
		},
		{
			name: remember, kinds: checkedKinds, chance: 0.25, extraWeight: 1,
			excludes: []builder{once}, args: values(time.Hour),
			scenes: []scene{failsAWhile},
		},
		{
			name: key, kinds: []kind{external, gate, action}, chance: 0.4, extraWeight: 1,
			drawnWith: []builder{once, remember}, args: func(c call) []any { return []any{c.key} },
			scenes: []scene{{{edit, later}, {changeKey, own}}, {{failFunction, own}, {changeKey, own}, {mend, own}}},
		},
		{
			name: once, kinds: append(slices.Clone(resourceKinds), gate), chance: 0.15, extraWeight: 2,
			drawnWith: []builder{readyWhen},
			scenes: []scene{
				failsAWhile, unwellAWhile, immutableField, {{editByHand, own}}, {{deleteByHand, own}},
				{{markUnwell, own}, {edit, own}, {mend, own}},
			},
		},
		{
			name: stableFor, kinds: checkedKinds, chance: 0.25, extraWeight: 1, args: values(stablePeriod),
			scenes: []scene{failsAWhile},
		},
		{
			name: createOnly, kinds: objectKinds, chance: 0.15, extraWeight: 2,
			excludes: []builder{replace, replaceOrphaning, restartOn}, drawnWith: []builder{includeWhen},
			scenes: []scene{
				{{edit, own}, {deleteByHand, own}}, {{editByHand, own}}, offAndOn,
				{{reshape, own}, {switchOff, own}, {switchOn, own}},
			},
		},
		{
			name: oneAtATime, kinds: objectKinds, chance: 0.15, drawnWith: []builder{readyWhen},
			scenes: []scene{
				{{put, all}, {edit, all}},
				{{put, all}, {markUnwell, own}, {edit, all}, {mend, own}},
				{{put, all}, {drop, all}},
			},
		},
		{
			name: beforeEachChange, kinds: objectKinds, chance: 0.08, needs: []builder{oneAtATime},
			args:   func(c call) []any { return []any{c.beforeChange, pace} },
			scenes: []scene{{{holdChanges, own}, {edit, all}, {mend, own}}, {{edit, all}}},
		},
		{
			name: adopt, kinds: objectKinds, chance: 0.2, extraWeight: 1,
			scenes: []scene{
				{{plant, unplaced}, {put, unplaced}, {removePlanted, unplaced}},
				{{plant, unplaced}, {put, unplaced}, {drop, unplaced}},
				{{plantControlled, unplaced}, {put, unplaced}, {removePlanted, unplaced}},
			},
		},
		{
			name: replace, kinds: objectKinds, chance: 0.25,
			scenes: []scene{immutableField},
		},
		{
			// The garbage collector takes too long to notice a new kind, so this and the next are not for widgets.
			name: replaceOrphaning, kinds: []kind{secrets, deployments, jobs}, chance: 0.15, extraWeight: 1,
			excludes: []builder{replace},
			scenes:   []scene{immutableField},
		},
		{
			name: deleteInForeground, kinds: []kind{configMaps, secrets, claims, deployments, jobs, clusterRoles},
			chance: 0.15,
			scenes: []scene{{{drop, own}}, offAndOn, immutableField},
		},
	}
}

func always(answer bool) func(context.Context, *App) (bool, error) {
	return func(context.Context, *App) (bool, error) { return answer, nil }
}

func (b builder) method() string {
	method, _, _ := strings.Cut(string(b), "(")
	return method
}

func (b builder) entry() builderEntry {
	return builderTable[slices.IndexFunc(builderTable, func(e builderEntry) bool { return e.name == b })]
}
