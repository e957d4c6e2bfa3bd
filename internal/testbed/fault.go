package testbed

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ErrDropped is the transport error that [Drop] and [LoseReply] cause.
var ErrDropped = errors.New("testbed: connection dropped")

// Send passes a request on to the server. Call it at most once.
type Send func() (*http.Response, error)

// Fault stands between a client and the server, on the goroutine of the
// request. It may act before or after send, or answer in its place.
type Fault func(ctx context.Context, r Request, send Send) (*http.Response, error)

// Delay sends the request after d.
func Delay(d time.Duration) Fault {
	return func(ctx context.Context, _ Request, send Send) (*http.Response, error) {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(d):
			return send()
		}
	}
}

// Fail answers with the HTTP status code, and the server sees nothing. It sets
// no Retry-After, so client-go does not retry behind the caller's back.
func Fail(code int) Fault {
	return func(_ context.Context, r Request, _ Send) (*http.Response, error) {
		resource := schema.GroupResource{Group: r.Group, Resource: r.Resource}
		status := apierrors.NewGenericServerResponse(code, r.Verb, resource, r.Name, "injected", 0, false).Status()
		status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		body, err := json.Marshal(status)
		if err != nil {
			return nil, err
		}
		return &http.Response{
			StatusCode: code,
			Header:     http.Header{"Content-Type": {"application/json"}},
			Body:       io.NopCloser(bytes.NewReader(body)),
		}, nil
	}
}

// Drop fails the request before the server sees it.
func Drop() Fault {
	return func(context.Context, Request, Send) (*http.Response, error) { return nil, ErrDropped }
}

// LoseReply fails the request after the server has carried it out.
func LoseReply() Fault {
	return func(_ context.Context, _ Request, send Send) (*http.Response, error) {
		resp, err := send()
		if err != nil {
			return nil, err
		}
		_ = resp.Body.Close()
		return nil, ErrDropped
	}
}

// HoldHeaders is a proxy that passes a reply on only once its body has begun, such as with a watch's first event.
func HoldHeaders() Fault {
	return func(_ context.Context, _ Request, send Send) (*http.Response, error) {
		resp, err := send()
		if err != nil {
			return nil, err
		}
		body := bufio.NewReader(resp.Body)
		_, _ = body.Peek(1) // The client meets the same error.
		resp.Body = struct {
			io.Reader
			io.Closer
		}{body, resp.Body}
		return resp, nil
	}
}

// Times limits a fault to the first n requests that reach it.
func Times(n int, fault Fault) Fault {
	var seen atomic.Int64
	return func(ctx context.Context, r Request, send Send) (*http.Response, error) {
		if seen.Add(1) > int64(n) {
			return send()
		}
		return fault(ctx, r, send)
	}
}
