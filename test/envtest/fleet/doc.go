// Package fleet tests rollouts, retry limits, restarts and shards on a real API server.
package fleet
