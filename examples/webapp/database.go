package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	v1 "github.com/kubewait/kubewait/examples/webapp/api/v1"
)

// database is a dependent.Resource whose value is the database's address.
type database struct {
	cloudURL    string
	credentials *dependent.Step[*v1.App, *corev1.Secret]
}

func (d database) Ensure(ctx context.Context, app *v1.App) (string, condition.Verdict, error) {
	secret, err := d.credentials.Value(ctx)
	if err != nil {
		return "", condition.Verdict{}, err
	}
	code, address, err := d.call(ctx, http.MethodPut, app, secret.Data["password"])
	if code != http.StatusOK {
		return "", condition.Verdict{State: condition.Pending, Message: "provisioning"}, err
	}
	return address, condition.Verdict{State: condition.Met, Message: "available at " + address}, err
}

// Delete needs nothing but the App: the Secret may be long gone.
func (d database) Delete(ctx context.Context, app *v1.App) (condition.Verdict, error) {
	code, _, err := d.call(ctx, http.MethodDelete, app, nil)
	if code != http.StatusNoContent {
		return condition.Verdict{State: condition.Pending, Message: "taking a last backup"}, err
	}
	return condition.Verdict{State: condition.Met}, err
}

var httpClient = &http.Client{Timeout: 10 * time.Second}

// call returns an error for any answer but a success.
func (d database) call(ctx context.Context, method string, app *v1.App, body []byte) (code int, answer string, err error) {
	req, err := http.NewRequestWithContext(ctx, method, d.cloudURL+"/databases/"+app.Namespace+"/"+app.Name, bytes.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	resp, err := httpClient.Do(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices {
		return 0, "", fmt.Errorf("the cloud answered %s", resp.Status)
	}
	data, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(data), err
}
