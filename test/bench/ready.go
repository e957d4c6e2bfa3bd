package main

import (
	"context"
	_ "embed"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
)

//go:embed testdata/objects.yaml
var objectsYAML []byte

// A specimen is an object, and whether it is ready.
type specimen struct {
	obj   client.Object
	kind  string
	ready bool
}

// measureReady gives each form a line for all specimens, and one for the specimen
// on which kubewait gains least.
func measureReady(ctx context.Context, s *settings, t *table) error {
	typed, untyped, err := specimens()
	if err != nil {
		return err
	}
	for _, form := range []struct {
		heading
		specimens []specimen
	}{
		{heading{work: "`Ready()`, typed", peer: "kstatus with conversion", target: fasterBy(10)}, typed},
		{heading{work: "`Ready()`, unstructured", peer: "kstatus", target: fasterBy(2)}, untyped},
	} {
		h := form.heading
		h.work += fmt.Sprintf(", mean of %d objects", len(form.specimens))
		if err := compareCPU(ctx, s, t, h, judging(form.specimens, readyByKubewait), judging(form.specimens, readyByKstatus)); err != nil {
			return err
		}
		var each table
		brief := *s
		brief.sample /= 5
		for i, one := range form.specimens {
			h.work = fmt.Sprintf("%s, least gain (%s, %s)", form.work, one.kind, one.obj.GetName())
			alone := form.specimens[i : i+1]
			if err := compareCPU(ctx, &brief, &each, h, judging(alone, readyByKubewait), judging(alone, readyByKstatus)); err != nil {
				return err
			}
		}
		t.lines = append(t.lines, leastGain(each.lines))
	}
	return nil
}

func leastGain(lines []*line) *line {
	gain := func(l *line) float64 { return median(l.theirs) / median(l.ours) }
	least := lines[0]
	for _, l := range lines {
		if gain(l) < gain(least) {
			least = l
		}
	}
	return least
}

func judging(specimens []specimen, isReady func(client.Object) (bool, error)) workload {
	return workload{per: len(specimens), run: func() error {
		for _, s := range specimens {
			if ready, err := isReady(s.obj); err != nil {
				return err
			} else if ready != s.ready {
				return fmt.Errorf("the %s %s was judged wrongly", s.obj.GetName(), s.kind)
			}
		}
		return nil
	}}
}

func readyByKubewait(obj client.Object) (bool, error) {
	return condition.Ready().Evaluate(obj).State == condition.Met, nil
}

func readyByKstatus(obj client.Object) (bool, error) {
	u, ok := obj.(*unstructured.Unstructured)
	if !ok {
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
		if err != nil {
			return false, err
		}
		u = &unstructured.Unstructured{Object: content}
	}
	result, err := kstatus.Compute(u)
	return err == nil && result.Status == kstatus.CurrentStatus, err
}

func specimens() (typed, untyped []specimen, err error) {
	var objects []*unstructured.Unstructured
	if err := yaml.Unmarshal(objectsYAML, &objects); err != nil {
		return nil, nil, err
	}
	for _, u := range objects {
		obj, err := testbed.Scheme.New(u.GroupVersionKind())
		if err != nil {
			return nil, nil, err
		}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(u.Object, obj, true); err != nil {
			return nil, nil, err
		}
		ready := u.GetName() == "ready"
		typed = append(typed, specimen{obj.(client.Object), u.GetKind(), ready})
		untyped = append(untyped, specimen{u, u.GetKind(), ready})
	}
	return typed, untyped, nil
}
