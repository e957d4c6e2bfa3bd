// Fleet runs an operator whose objects share one input. When it changes they
// roll out one at a time, and the operator gives up on the one that is broken.
// The operator is in operator.go; this file only stages the demo.
//
//	go run ./examples/fleet [-v] [--kubeconfig FILE]
//
// Without --kubeconfig it starts a control plane of its own on loopback.
package main

import (
	"context"
	"embed"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	v1 "github.com/kubewait/kubewait/examples/fleet/api/v1"
	"github.com/kubewait/kubewait/examples/internal/demo"
)

//go:embed config/*.yaml
var manifests embed.FS

var fleet = demo.Example{Name: "fleet", Manifests: manifests, AddToScheme: v1.AddToScheme, Play: play}

func main() { demo.Main(fleet) }

const outdatedRegion = "legacy"

func play(ctx context.Context, s *demo.Stage) error {
	host := &simulatedHosting{stage: s, paged: make(chan struct{}, 1)}
	if err := setup(s.Manager, s.Namespace, host); err != nil {
		return err
	}
	if err := s.Follow(ctx, &v1.Site{}, turns, versions); err != nil {
		return err
	}

	site := func(name, region string) *v1.Site {
		return &v1.Site{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: name}, Spec: v1.SiteSpec{Region: region}}
	}
	release := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: "release"},
		Data:       map[string]string{"version": "1.0"},
	}
	healthy := []*v1.Site{site("cairo", "africa"), site("lima", "americas"), site("oslo", "europe"), site("seoul", "asia")}
	broken := site("perth", outdatedRegion)
	all := append(slices.Clone(healthy), broken)

	if err := s.Client.Create(ctx, release); err != nil {
		return err
	}
	for _, site := range all {
		if err := s.Client.Create(ctx, site); err != nil {
			return err
		}
	}
	s.Say("Created five Sites at version 1.0. First runs never queue.")
	s.StartOperator()
	if err := awaitVersion(ctx, s, "1.0", all...); err != nil {
		return err
	}

	s.Say("Releasing 2.0. One Site begins every %s, and one will fail.", cooldown)
	release.Data["version"] = "2.0"
	if err := s.Client.Update(ctx, release); err != nil {
		return err
	}
	if err := awaitVersion(ctx, s, "2.0", healthy...); err != nil {
		return err
	}
	select {
	case <-host.paged:
	case <-ctx.Done():
		return ctx.Err()
	}

	s.Say("Moving %s to another region. A spec change never queues.", broken.Name)
	if err := s.Client.Patch(ctx, broken, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"region":"oceania"}}`))); err != nil {
		return err
	}
	return awaitVersion(ctx, s, "2.0", broken)
}

func awaitVersion(ctx context.Context, s *demo.Stage, version string, sites ...*v1.Site) error {
	for _, site := range sites {
		if err := s.Await(ctx, site, condition.Field("{.status.version}", version)); err != nil {
			return err
		}
	}
	return nil
}

// simulatedHosting deploys in a moment, except where a region cannot run the version.
type simulatedHosting struct {
	stage *demo.Stage
	paged chan struct{}
}

func (h *simulatedHosting) Deploy(ctx context.Context, site *v1.Site, version string) error {
	if site.Spec.Region == outdatedRegion && version != "1.0" {
		return fmt.Errorf("region %s cannot run %s", site.Spec.Region, version)
	}
	return h.stage.Pause(ctx, 50*time.Millisecond)
}

func (h *simulatedHosting) Page(_ context.Context, site ctrl.Request, err error) {
	h.stage.Say("Paged for %s: %v", site.Name, err)
	select {
	case h.paged <- struct{}{}:
	default:
	}
}

// turns describes the turn's condition, once a Site has had its first run.
func turns(before, after *unstructured.Unstructured) []string {
	if versionOf(before) == "" {
		return nil
	}
	return slices.DeleteFunc(demo.Conditions(before, after), func(line string) bool { return !strings.HasPrefix(line, "RolloutTurn") })
}

func versions(before, after *unstructured.Unstructured) []string {
	if version := versionOf(after); version != "" && version != versionOf(before) {
		return []string{"runs " + version}
	}
	return nil
}

func versionOf(site *unstructured.Unstructured) string {
	if site == nil {
		return ""
	}
	version, _, _ := unstructured.NestedString(site.Object, "status", "version")
	return version
}
