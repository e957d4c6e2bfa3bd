package main

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

const (
	copyName = "pull-secret"
	// ownerWritesLimit is the same for any number of namespaces.
	ownerWritesLimit = 9
)

// measureCopies counts all that an operator sends, from its start, for one owner that copies a Secret to
// many namespaces and is then deleted.
func measureCopies(ctx context.Context, s *settings, t *table) error {
	namespaces := make([]string, s.copies)
	err := inParallel(ctx, len(namespaces), func(ctx context.Context, i int) (err error) {
		namespaces[i], err = newNamespace(ctx)
		return err
	})
	if err != nil {
		return err
	}
	var counts [2]struct{ requests, ownerWrites float64 }
	for i, live := range []func(*fleet, context.Context, []string) error{(*fleet).copyAndDelete, (*fleet).copyAndDeleteByHand} {
		err := withFleet(ctx, 1, running(func() []step { return []step{copiesStep(namespaces)} }), func(f *fleet) error {
			if err := f.start(ctx); err != nil {
				return err
			}
			err := live(f, ctx, namespaces)
			counts[i].requests, counts[i].ownerWrites = float64(f.sent()), float64(f.ownerWrites.Load())
			return err
		})
		if err != nil {
			return err
		}
	}
	const peer = "one apply and one delete for each"
	work := fmt.Sprintf("a Secret is copied to %s namespaces, and deleted: ", grouped(s.copies))
	t.add(heading{work + "requests", peer, number, atMost(1.5)}, counts[0].requests, counts[1].requests)
	t.add(heading{work + "writes to the owner", peer, number, upTo(ownerWritesLimit)}, counts[0].ownerWrites, counts[1].ownerWrites)
	return nil
}

func secretCopy(namespace string) *corev1ac.SecretApplyConfiguration {
	return corev1ac.Secret(copyName, namespace).WithData(map[string][]byte{"token": []byte("not a real token")})
}

func copiesStep(namespaces []string) step {
	return dependent.Objects("Copies", &corev1.Secret{}, func(context.Context, *ownerv1.Owner) (copies []*corev1ac.SecretApplyConfiguration, _ error) {
		for _, namespace := range namespaces {
			copies = append(copies, secretCopy(namespace))
		}
		return copies, nil
	})
}

func (f *fleet) copyAndDelete(ctx context.Context, namespaces []string) error {
	owner, err := createOwner(ctx, f.namespace, 0)
	if err != nil {
		return err
	}
	if err := errors.Join(f.rest(ctx, 0, 1), expectCopies(ctx, len(namespaces)), testbed.Client().Delete(ctx, owner)); err != nil {
		return err
	}
	if err := eventually(ctx, func() error {
		if err := testbed.Client().Get(ctx, client.ObjectKeyFromObject(owner), owner); err != nil {
			return client.IgnoreNotFound(err)
		}
		return errNotReady
	}); err != nil {
		return err
	}
	return errors.Join(sleep(ctx, lull), expectCopies(ctx, 0))
}

// copyAndDeleteByHand has no owner, so the fleet's workflow does nothing.
func (f *fleet) copyAndDeleteByHand(ctx context.Context, namespaces []string) error {
	for _, namespace := range namespaces {
		if err := f.GetClient().Apply(ctx, secretCopy(namespace), client.FieldOwner("bench")); err != nil {
			return err
		}
	}
	return inParallel(ctx, len(namespaces), func(ctx context.Context, i int) error {
		return f.GetClient().Delete(ctx, &corev1.Secret{ObjectMeta: named(namespaces[i], copyName)})
	})
}

func expectCopies(ctx context.Context, want int) error {
	var copies corev1.SecretList
	if err := testbed.Client().List(ctx, &copies, client.MatchingFields{"metadata.name": copyName}); err != nil || len(copies.Items) == want {
		return err
	}
	return fmt.Errorf("there are %d copies, not %d", len(copies.Items), want)
}
