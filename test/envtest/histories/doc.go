// Package histories tests package dependent with random workflows, against a real control
// plane that has the garbage collector and the workload controllers.
//
// A seed gives a history: a graph of steps with their builders, the workflow's settings, some
// events, and at last the owner's deletion in the background, in the foreground or by orphaning.
// An event is one of these:
//
//   - a spec that adds, edits, moves or drops objects, switches steps off or on, or pauses the owner;
//   - a release that renames or drops a step;
//   - a function of the user's that begins or ceases to fail;
//   - a webhook that begins to change what the workflow writes, or changes another writer's update;
//   - a hand edit or deletion of an object, or a replacement of the owner that drops its annotations.
//
// Each history is played twice, side by side: once calmly, and once with the operator down
// during some events and killed at a write during others. The test holds the workflow to this:
//
//   - With restarts, it comes to the same states as without.
//   - Nothing is deleted that the spec wants, or that holds data and has no consent.
//   - Ready=True means that every object is as desired and ready, and the workflow gets there.
//   - Teardown ends, backs up first, and leaves only what was retained.
//   - Finished work is not done again, and Pods restart only for a change that they depend on.
//   - Plan, Report.Changes and the objects on the server agree on what an event changed.
//
// An event is over when the cluster's controllers have nothing left to do, what the model
// expects has happened, and whole passes over the current owner have written nothing.
//
// A failure prints its history, cut down to what is needed to break the same promise.
//
//	go test ./test/envtest/histories                    # a few seeds
//	go test ./test/envtest/histories -long -timeout 1h  # many
//	go test ./test/envtest/histories -seed 17 -v        # one, with its history and the operator's log
//
// -shrink sets how long a failure may be cut down for, and -shrink 0 prints it whole.
package histories
