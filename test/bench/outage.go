package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/testbed"
)

// outageLimit is two timeouts, and room for the work between them.
const outageLimit = 2.5

// measureOutage times a pass over one step of new objects, each of which a webhook holds until its timeout.
func measureOutage(ctx context.Context, s *settings, t *table) (err error) {
	r, err := startRig(ctx)
	if err != nil {
		return err
	}
	defer r.stopInto(&err)
	oneStep, err := r.workflow([]step{flagsStep(s.refused)})
	if err != nil {
		return err
	}
	owner, err := r.newOwner(ctx)
	if err != nil {
		return err
	}
	silent, err := (&net.ListenConfig{}).Listen(ctx, "tcp", "127.0.0.1:0") // It takes connections, and never answers.
	if err != nil {
		return err
	}
	webhook := hangingWebhook(owner.Namespace, silent.Addr())
	defer func() { err = errors.Join(err, testbed.Client().Delete(ctx, webhook), silent.Close()) }()
	if err := testbed.Client().Create(ctx, webhook); err != nil {
		return err
	}
	createOne := func() error {
		return r.GetClient().Create(ctx, newFlag(owner.Namespace, "one", true), client.DryRunAll)
	}
	if err := eventually(ctx, func() error {
		_, err := timeFailure(createOne)
		return err
	}); err != nil {
		return err
	}

	h := heading{fmt.Sprintf("a pass over %d objects behind a webhook that hangs for 1 s", s.refused), "one timeout", nanoseconds, atMost(outageLimit)}
	for range s.repeats {
		ours, ourErr := timeFailure(func() error { return oneStep(ctx, owner) })
		theirs, theirErr := timeFailure(createOne)
		if err := errors.Join(ourErr, theirErr); err != nil {
			return err
		}
		t.add(h, ours, theirs)
	}
	return nil
}

// timeFailure returns how many nanoseconds try takes to fail.
func timeFailure(try func() error) (float64, error) {
	began := time.Now()
	if try() == nil {
		return 0, errors.New("the webhook was not called")
	}
	return float64(time.Since(began)), nil
}

func hangingWebhook(namespace string, address net.Addr) *admissionv1.ValidatingWebhookConfiguration {
	return &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: named("", namespace),
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name:              "hangs.kubewait.example",
			ClientConfig:      admissionv1.WebhookClientConfig{URL: new("https://" + address.String())},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}},
			}},
			TimeoutSeconds:          new(int32(1)),
			SideEffects:             new(admissionv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
		}},
	}
}
