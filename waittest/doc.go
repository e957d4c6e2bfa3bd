// Package waittest tests an operator against a real API server.
//
// [Start] runs the operator in a namespace of its own. [Operator.Await] waits for
// any subject, and [Operator.Settles] asserts that the operator has come to rest.
// [KillAtEachWrite] and [LagAtEachWrite] repeat a scenario, and kill the operator or
// make its cache stale at another write each time. With [SameEndState] they need no
// assertion. [Meet] turns a condition into a Gomega matcher.
//
// The package needs only a *rest.Config, so the server may come from
// controller-runtime's envtest or from kubewait's test/envtest. It links no
// assertion library. Under Ginkgo, pass GinkgoTB() as the testing.TB.
package waittest
