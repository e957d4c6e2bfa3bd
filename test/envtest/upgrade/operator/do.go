//go:build !nodo

package main

import (
	"context"
	"fmt"
	"time"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

// oneTimeSteps are a Do after the migration, and an OnDelete before the Deployment goes.
// An annotation on the owner can keep either from finishing.
func oneTimeSteps(migration, web node) []node {
	printing := func(work string) func(context.Context, *ownerv1.Owner) (condition.Verdict, error) {
		return func(_ context.Context, owner *ownerv1.Owner) (condition.Verdict, error) {
			if owner.Annotations[work] == "not yet" {
				return condition.Verdict{State: condition.Pending}, nil
			}
			fmt.Println(work, owner.Name)
			return condition.Verdict{State: condition.Met}, nil
		}
	}
	return []node{
		dependent.Do("Announcement", printing("announced"), waitfor.Await()).After(migration).
			Key(func(*ownerv1.Owner) string { return "once" }),
		dependent.OnDelete("Backup", printing("backed-up"), waitfor.Await()).After(web).Timeout(time.Hour, waitfor.Proceed()),
	}
}
