// The stand-in's end of the pipes to tools/onnx_worker.py, which describes the protocol.
#pragma once

#include <spawn.h>
#include <fcntl.h>
#include <unistd.h>

#include "standin.h"

using Parts = std::vector<std::string>;

// ask returns the reply, whose first part is an error or empty.
inline Parts ask(const Parts &request) {
	static FILE *requests, *replies;
	if (!requests) {
		int down[2], up[2];
		pid_t worker;
		posix_spawn_file_actions_t files;
		const char *command[] = {"sh", "-c", getenv("COSMOS_ONNX_WORKER"), nullptr};
		if (pipe2(down, O_CLOEXEC) || pipe2(up, O_CLOEXEC)) abort();
		posix_spawn_file_actions_init(&files);
		posix_spawn_file_actions_adddup2(&files, down[0], 0);
		posix_spawn_file_actions_adddup2(&files, up[1], 1);
		if (posix_spawnp(&worker, "sh", &files, nullptr, const_cast<char **>(command), environ)) abort();
		close(down[0]), close(up[1]);
		requests = fdopen(down[1], "w"), replies = fdopen(up[0], "r");
	}
	auto put = [](uint64_t n) { fwrite(&n, sizeof n, 1, requests); };
	put(request.size());
	for (auto &part : request) put(part.size()), fwrite(part.data(), 1, part.size(), requests);
	fflush(requests);

	auto get = [](void *to, size_t size) {
		if (fread(to, 1, size, replies) != size) abort();
	};
	auto number = [&](uint64_t n = 0) { return get(&n, sizeof n), n; };
	Parts reply(number());
	for (auto &part : reply) part.resize(number()), get(part.data(), part.size());
	return reply;
}
