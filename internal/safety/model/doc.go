// Package model tests the rule of package safety in virtual time. It has only tests.
//
// A world (world_test.go) has servers (server_test.go) and the witnesses that name their primary
// (witness_test.go). Its clients (client_test.go, proof_test.go) take every decision from package
// safety, as the real ones do. Faults (faults_test.go) come in random schedules (random_test.go) and
// in named ones (*_traps_test.go, liveness_test.go). Each fault says which assumptions it keeps to.
//
// These must hold (invariants_test.go):
//
//   - No two holders' deadlines overlap.
//   - A lasting write that was confirmed is not lost to a promotion that had already happened.
//   - Once the faults end, grants resume in the time that the guarantees promise.
package model
