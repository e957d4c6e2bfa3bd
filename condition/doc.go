// Package condition judges one Kubernetes object, with no I/O and no clock.
//
// [Ready] knows the built-in kinds and the conventions of custom ones. [Status],
// [Field] and [Func] ask for something specific, [All], [Any] and [Not] combine
// conditions, and [Parse] reads kubectl wait's --for syntax. [ReadyByKind] and
// [IgnoreGeneration] overrule Ready where it is wrong for a kind. CEL is in
// package expr, so that only its users link it.
//
// Only [Exists] and [Deleted] judge a missing object. To the others it is
// [Unknown], as is a status written for an older generation, so Not never turns
// ignorance into success. Typed and unstructured forms of an object get the same
// verdict. Conditions are immutable and safe to share, and their messages never
// hold a Secret's data.
package condition
