// Command verdict prints what a condition says about the objects in YAML or JSON
// files, or on standard input. It contacts no cluster.
//
//	kubectl get deployments -o yaml | go run github.com/kubewait/kubewait/cmd/verdict
//	go run github.com/kubewait/kubewait/cmd/verdict -for condition=Available saved.yaml
//
// The exit status is 0 if every object is Met, 1 if one is not, and 2 if the
// input is bad or holds no object. go run turns 2 into 1.
package main
