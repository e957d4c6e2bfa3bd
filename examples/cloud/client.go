package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubewait/kubewait/dependent"
	v1 "github.com/kubewait/kubewait/examples/cloud/api/v1"
	"github.com/kubewait/kubewait/waitfor"
)

var errNotFound = errors.New("the cloud answered 404")

// cloudClient stands for a vendor's SDK.
type cloudClient struct {
	url         string
	credentials *dependent.Step[*v1.Shop, *corev1.Secret]
}

// call sends request as JSON, and decodes the answer into reply. The step's CheckTimeout bounds it.
func (c cloudClient) call(ctx context.Context, method, path string, request, reply any) error {
	secret, err := c.credentials.Value(ctx) // It works in Delete too.
	if err != nil {
		return err
	}
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, method, c.url+"/"+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+string(secret.Data["token"]))
	response, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer response.Body.Close()

	switch seconds, _ := strconv.Atoi(response.Header.Get("Retry-After")); {
	case response.StatusCode == http.StatusTooManyRequests:
		return errors.Join(errors.New("the cloud throttles"), waitfor.RetryAfter(time.Duration(seconds)*time.Second))
	case response.StatusCode == http.StatusNotFound:
		return errNotFound
	case response.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("the cloud answered %s", response.Status)
	}
	return json.NewDecoder(response.Body).Decode(reply)
}
