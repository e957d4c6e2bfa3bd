// Quickstart runs a small operator that waits in each of the three modes, and
// prints its conditions as the API server stores them. The operator is in
// operator.go; this file only stages the demo.
//
//	go run ./examples/quickstart [-v] [--kubeconfig FILE]
//
// Without --kubeconfig it starts a control plane of its own on loopback.
package main

import (
	"context"
	"embed"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/examples/internal/demo"
	v1 "github.com/kubewait/kubewait/examples/quickstart/api/v1"
	"github.com/kubewait/kubewait/waitfor"
)

//go:embed config/*.yaml
var manifests embed.FS

var quickstart = demo.Example{Name: "quickstart", Manifests: manifests, AddToScheme: v1.AddToScheme, Play: play}

func main() { demo.Main(quickstart) }

func play(ctx context.Context, s *demo.Stage) error {
	routes := http.NewServeMux()
	routes.Handle("/databases/", okAfter(3, http.StatusAccepted))
	routes.Handle("/health/", okAfter(4, http.StatusServiceUnavailable))
	cloud := httptest.NewServer(routes)
	defer cloud.Close()

	if err := setup(s.Manager, cloud.URL); err != nil {
		return err
	}
	if err := s.Follow(ctx, &v1.App{}, demo.Conditions); err != nil {
		return err
	}

	app := &v1.App{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: "shop"},
		Spec:       v1.AppSpec{Credentials: "shop-login", Theme: "shop-theme"},
	}
	if err := s.Client.Create(ctx, app); err != nil {
		return err
	}
	s.Say("Created an App. The operator awaits a Secret that does not exist yet.")
	s.StartOperator()
	if err := s.Await(ctx, app, reason("CredentialsReady", waitfor.ReasonWaiting)); err != nil {
		return err
	}
	if err := s.Pause(ctx, time.Second); err != nil {
		return err
	}

	s.Say("Creating the Secret. Next it reschedules for a slow database, then polls a health check.")
	if err := s.Client.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: app.Spec.Credentials},
		StringData: map[string]string{"password": "only-for-the-demo"},
	}); err != nil {
		return err
	}
	if err := s.Await(ctx, app, reason("ThemeFound", waitfor.ReasonTimedOut)); err != nil {
		return err
	}
	s.Say("Nobody created the theme. That wait timed out, and its policy lets the App proceed.")
	return nil
}

// okAfter answers the first n requests with the status code, and later ones with 200 OK.
func okAfter(n int64, code int) http.HandlerFunc {
	var requests atomic.Int64
	return func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) <= n {
			w.WriteHeader(code)
		}
	}
}

func reason(conditionType, want string) condition.Condition {
	return condition.Field(`{.status.conditions[?(@.type=="`+conditionType+`")].reason}`, want)
}
