// Package histories tests package dependent with random workflows, against a real control
// plane that has the garbage collector and the workload controllers. It uses only the public
// API and the stored formats.
//
// A seed gives a history: a graph of steps with their builders, the workflow's settings, some
// events, and at last the owner's deletion in the background, in the foreground or by orphaning, while
// the operator is up, busy or down. Some teardowns end with the finalizer removed by hand.
// An event is one of these:
//
//   - a spec that adds, edits, moves or drops objects, changes an immutable field or a Key,
//     switches steps off or on, or pauses the owner;
//   - a release that adds a builder to a step, takes one off, or renames or drops a step;
//   - a function of the user's that begins or ceases to fail, or to hold a change;
//   - a webhook that begins to change what the workflow writes, or changes another writer's update;
//   - an object that is created, edited, deleted, made unready or given a finalizer by hand;
//   - a kind that is uninstalled or installed;
//   - the owner being replaced, restored from a backup, or losing its finalizer by hand.
//
// Each history is played twice, side by side: once calmly, and once with the operator down
// during some events and killed at a write during others. The test holds the workflow to this:
//
//   - With restarts, it comes to the same states as without.
//   - Nothing is deleted that the spec wants, or that holds data and has no consent.
//   - Nothing is written that is somebody else's or an inactive step's, and CreateOnly changes no content.
//   - Ready=True means that every object is as desired, and the workflow gets there. It is ready
//     too, unless its step has Once. Only a step that the Proceed policy has released is exempt.
//   - A step fails, waits, times out, is released or stays ready as its builders say.
//   - Steps run in order and are deleted in reverse, each object with the policy that its step asks for.
//   - Members change and leave one at a time, and only once BeforeEachChange allows it.
//   - No deadline, attempt or stable period comes early. A paced step comes back with no watch.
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
//	go test ./test/envtest/histories -seed 1-50,72      # these
//	go test ./test/envtest/histories -seed 17 -v        # one, with its history and the operator's log
//	go test ./test/envtest/histories -short             # no control plane: is every builder drawn?
//
// -shrink sets how long a failure may be cut down for, and -shrink 0 prints it whole.
//
// # Adding a builder
//
// TestEveryBuilderIsDrawnAddedAndDropped finds the builders of dependent.Step by reflection. It
// fails until the long form draws each, and has releases that add it and take it off.
//
// One entry in builderTable does all that. It names the kinds of step that take the builder, its
// arguments, and its scenes, which are the runs of events that show what it does. A new entry
// changes the history of most seeds, so choose quickSeeds anew.
//
// Then say what the builder means: in model_test.go if it bears on what is kept, in
// situation_test.go if on what holds a step, or in writes_test.go if on how objects are written.
// To see that it is checked, leave it out of the operator's code while the model still expects
// it. This must fail:
//
//	go test ./test/envtest/histories -long -failfast -shrink 0 -omit CreateOnly
package histories
