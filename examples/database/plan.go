package main

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/examples/database/handwritten"
	"github.com/kubewait/kubewait/examples/database/operator"
	"github.com/kubewait/kubewait/examples/internal/demo"
)

// plan lets the hand-written operator create a Database, and prints what the workflow would do to its objects.
func plan(ctx context.Context, s *demo.Stage) error {
	config, db := storeConfig(s), newDatabase(s)
	if err := s.WithUsersRights(); err != nil {
		return err
	}
	if err := errors.Join(handwritten.Setup(s.Manager, config), s.Client.Create(ctx, db)); err != nil {
		return err
	}
	s.Say("The hand-written operator creates a Database.")
	s.StartOperator()
	if err := s.Await(ctx, db, condition.Status("Ready", metav1.ConditionTrue)); err != nil {
		return err
	}

	edited := db.DeepCopy()
	edited.Spec.Image = "nginx:1.29"
	asItIs, err := operator.Plan(ctx, s.Client, config, db)
	withNewImage, editedErr := operator.Plan(ctx, s.Client, config, edited)
	s.Say("Releasing the workflow would make these changes:")
	s.Print(asItIs)
	s.Say("Together with a new image, it would make these:")
	s.Print(withNewImage)
	return errors.Join(err, editedErr)
}
