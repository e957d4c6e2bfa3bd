package reschedule_test

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/reschedule"
)

func ExampleExponential() {
	backoff := reschedule.Exponential(10*time.Second, time.Minute)
	for attempt := 1; attempt <= 5; attempt++ {
		fmt.Print(backoff.Delay(attempt), " ")
	}
	// Output: 10s 20s 40s 1m0s 1m0s
}

func ExampleProgressOf() {
	c := metav1.Condition{Message: "1 of 3 replicas ready [since=2026-01-02T15:04:05.000Z attempt=3 next=2026-01-02T15:04:13.000Z]"}
	if progress, ok := reschedule.ProgressOf(c); ok {
		fmt.Printf("%s, after %d attempts\n", reschedule.TextOf(c), progress.Attempt)
	}
	// Output: 1 of 3 replicas ready, after 3 attempts
}
