package main

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	v1 "github.com/kubewait/kubewait/examples/cloud/api/v1"
	"github.com/kubewait/kubewait/examples/cloud/fakecloud"
)

// resource is a dependent.Resource for one kind of the cloud's. Its value is an address.
type resource struct {
	cloud cloudClient
	kind  string
	// handleOf points into the Shop's status.
	handleOf func(*v1.Shop) *v1.Handle
	sizeOf   func(*v1.Shop) int
}

var met = condition.Verdict{State: condition.Met}

func pending(message string) condition.Verdict {
	return condition.Verdict{State: condition.Pending, Message: message}
}

// tagOf uses neither the UID nor the status, since a restore keeps neither. Add the cluster's name if several
// clusters share an account.
func tagOf(shop *v1.Shop) string { return shop.Namespace + "/" + shop.Name }

func (r resource) Ensure(ctx context.Context, shop *v1.Shop) (address string, _ condition.Verdict, _ error) {
	handle := *r.handleOf(shop)
	if handle.ID == "" {
		return "", pending("creating"), r.create(ctx, shop)
	}
	if isDone, err := r.isOperationDone(ctx, handle); !isDone {
		return "", pending("creating"), err
	}
	var found fakecloud.Resource
	err := r.cloud.call(ctx, http.MethodGet, r.kind+"/"+handle.ID, nil, &found)
	if errors.Is(err, errNotFound) { // It is too new, or has been deleted in the console. The search tells which.
		if err := r.create(ctx, shop); err != nil {
			return "", pending("not found: " + err.Error()), nil //nolint:nilerr // Throttling would leave the step ready.
		}
		return "", pending("not found"), nil
	}
	if size := r.sizeOf(shop); err == nil && found.Size != size {
		err = r.cloud.call(ctx, http.MethodPut, r.kind+"/"+handle.ID, fakecloud.Resource{Size: size}, &found)
	}
	return found.Address, met, err
}

// create searches first, since an earlier call may have been stopped between its create and its save.
func (r resource) create(ctx context.Context, shop *v1.Shop) error {
	found, err := r.search(ctx, shop)
	if err == nil && found.ID == "" {
		wanted := fakecloud.Resource{Tag: tagOf(shop), Size: r.sizeOf(shop)}
		err = r.cloud.call(ctx, http.MethodPost, r.kind, wanted, &found)
	}
	if err != nil {
		return err
	}
	return r.save(ctx, v1.Handle{ID: found.ID, Operation: found.Operation})
}

// Delete goes by the tag too. An empty handle does not prove that nothing was created, and nor does a 404.
func (r resource) Delete(ctx context.Context, shop *v1.Shop) (condition.Verdict, error) {
	if isDone, err := r.isOperationDone(ctx, *r.handleOf(shop)); !isDone {
		return pending("an operation is under way"), err
	}
	found, err := r.search(ctx, shop)
	if err != nil || found.ID == "" {
		return met, err
	}
	if err := r.cloud.call(ctx, http.MethodDelete, r.kind+"/"+found.ID, nil, &found); err != nil {
		return condition.Verdict{}, err
	}
	return pending("the cloud has accepted"), r.save(ctx, v1.Handle{ID: found.ID, Operation: found.Operation})
}

func (r resource) save(ctx context.Context, handle v1.Handle) error {
	return dependent.SaveStatus(ctx, func(shop *v1.Shop) { *r.handleOf(shop) = handle })
}

// isOperationDone forgets one that is, so that it is not asked for again.
func (r resource) isOperationDone(ctx context.Context, handle v1.Handle) (bool, error) {
	if handle.Operation == "" {
		return true, nil
	}
	var operation fakecloud.Operation
	err := r.cloud.call(ctx, http.MethodGet, r.kind+"/operations/"+handle.Operation, nil, &operation)
	if err == nil && operation.Done {
		err = r.save(ctx, v1.Handle{ID: handle.ID})
	}
	return err == nil && operation.Done, err
}

// search returns the zero Resource if the Shop has none.
func (r resource) search(ctx context.Context, shop *v1.Shop) (fakecloud.Resource, error) {
	var found []fakecloud.Resource
	err := r.cloud.call(ctx, http.MethodGet, r.kind+"?tag="+url.QueryEscape(tagOf(shop)), nil, &found)
	if len(found) == 0 {
		return fakecloud.Resource{}, err
	}
	return found[0], err
}
