package testbed

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

const webhookProbe = "webhook-probe"

// InstallWebhook has handle admit, change or deny each creation, update and deletion of the
// resources in one namespace. It returns once the API server calls it.
func InstallWebhook(ctx context.Context, namespace string, resources []string, handle func(admission.Request) admission.Response) (remove func(), err error) {
	var probed atomic.Bool
	server := httptest.NewUnstartedServer(&admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, req admission.Request) admission.Response {
		if req.Name == webhookProbe {
			probed.Store(true)
			return admission.Allowed("")
		}
		return handle(req)
	})})
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()

	rule := func(resources ...string) admissionv1.RuleWithOperations {
		return admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update, admissionv1.Delete},
			Rule:       admissionv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: resources, Scope: new(admissionv1.NamespacedScope)},
		}
	}
	config := &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{GenerateName: namespace + "-"},
		Webhooks: []admissionv1.MutatingWebhook{{
			Name: "testbed.kubewait.example",
			ClientConfig: admissionv1.WebhookClientConfig{
				URL:      &server.URL,
				CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules:                   []admissionv1.RuleWithOperations{rule(resources...), rule("serviceaccounts")},
			NamespaceSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
			SideEffects:             new(admissionv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
			TimeoutSeconds:          new(int32(30)),
		}},
	}
	if err := Client().Create(ctx, config); err != nil {
		server.Close()
		return nil, fmt.Errorf("installing a webhook: %w", err)
	}
	remove = func() {
		// One that stays affects only its own namespace, and goes with the control plane.
		_ = Client().Delete(context.WithoutCancel(ctx), config)
		server.Close()
	}
	err = wait.PollUntilContextTimeout(ctx, 25*time.Millisecond, Patience, true, func(ctx context.Context) (bool, error) {
		probe := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: webhookProbe}}
		err := Client().Create(ctx, probe, client.DryRunAll)
		return probed.Load(), err
	})
	if err != nil {
		remove()
		return nil, fmt.Errorf("waiting for a webhook to be called: %w", err)
	}
	return remove, nil
}
