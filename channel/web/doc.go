// Package web is the part of the SDK for connectors and agents that speak HTTP.
//
// chatweir sends a reply again only when the first attempt provably showed
// nothing, so a connector must know whether each request may have arrived. A
// call has three steps:
//
//  1. [NewJSON], [NewForm] or [NewRequest] builds the request.
//  2. [Do] makes it, on a client from [NewClient], which never repeats a request
//     by itself. [Stream] does the same for an answer that is read as it comes.
//  3. [Classify] says what a status other than success proves. A connector
//     first handles the error codes that are its platform's own.
//
// Every error on the way is a [*channel.SendError], so Send can return it as it is.
package web
