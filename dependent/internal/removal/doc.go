// Package removal finds what a workflow no longer wants, and deletes it or lets go of it. A pass uses it in this order:
//
//	survey     survey.go    [NewSurvey] reads what every step has, declared or not.
//	decide     decide.go    [Decide] gives each resource a [Disposal], for the whole workflow at once.
//	carry out  carryout.go  [CarryOut] acts on the decisions for one step's objects.
//
// The pass says when each step may go, and calls an External step's Delete itself.
package removal
