#include "listener.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "state.h"
#include "timer.h"

enum { MAX_ADDRESSES = 16, WORD_LENGTH = 32 };

/* In milliseconds. An address that does not answer so soon gets the next one beside it. */
enum { STAGGER = 250, CONNECT_LIMIT = 10000, REPLY_LIMIT = 60000 };

static char greeting[WORD_LENGTH + 1], secret[WORD_LENGTH + 1];
static struct addrinfo *addresses[MAX_ADDRESSES];
static int address_count;
/* The one that answered last. */
static atomic_int best_address;

bool find_listener(Wishes *wishes) {
    const char *rest = getenv("OMPI_RANKWISE_LISTENER");
    char tasks[16], port[8], address[64];
    int length;
    if (!rest || sscanf(rest, "%15[a-z]/%32[^/]/%32[^/]/%7[0-9]%n", tasks, greeting, secret, port, &length) != 4) {
        return false;
    }
    *wishes = (Wishes){.records = strchr(tasks, 'c'), .reorders = strchr(tasks, 'r')};
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    rest += length;
    for (; address_count < MAX_ADDRESSES && sscanf(rest, "/%63[^/]%n", address, &length) == 1; rest += length) {
        if (getaddrinfo(address, port, &hints, &addresses[address_count]) == 0) address_count++;
    }
    return address_count > 0;
}

bool open_text(Text *text) {
    *text = (Text){0};
    text->out = open_memstream(&text->bytes, &text->length);
    return text->out;
}

bool close_text(Text *text) {
    const bool is_whole = !ferror(text->out);
    return fclose(text->out) == 0 && is_whole && text->bytes;
}

static int64_t now(void) { return now_in_nanoseconds() / 1000000; }

/* -1 on a failure. */
static int start_connecting(const struct addrinfo *address) {
    const int connection = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connection < 0) return -1;
    if (connect(connection, address->ai_addr, address->ai_addrlen) == 0 || errno == EINPROGRESS) return connection;
    close(connection);
    return -1;
}

/* An address of the listener's host may mean another host here. Such a host is sent nothing. */
static bool has_greeted(int connection) {
    char heard[WORD_LENGTH];
    return recv(connection, heard, WORD_LENGTH, 0) == WORD_LENGTH && memcmp(heard, greeting, WORD_LENGTH) == 0;
}

/* -1 on a failure. */
static int connect_to_listener(void) {
    struct pollfd attempts[MAX_ADDRESSES];
    const int first = best_address;
    const int64_t deadline = now() + CONNECT_LIMIT;
    int started = 0, pending = 0, found = -1;
    while (found < 0 && (pending || started < address_count) && now() < deadline) {
        if (started < address_count) {
            const int connection = start_connecting(addresses[(first + started) % address_count]);
            attempts[started++] = (struct pollfd){.fd = connection, .events = POLLIN};
            if (connection < 0) continue;
            pending++;
        }
        if (poll(attempts, started, STAGGER) <= 0) continue;
        for (int index = 0; index < started && found < 0; index++) {
            if (!attempts[index].revents) continue;
            if (has_greeted(attempts[index].fd)) {
                found = attempts[index].fd;
                best_address = (first + index) % address_count;
            } else {
                close(attempts[index].fd);
            }
            attempts[index].fd = -1;
            pending--;
        }
    }
    for (int index = 0; index < started; index++) {
        if (attempts[index].fd >= 0) close(attempts[index].fd);
    }
    return found;
}

/* After a call that failed: whether it is worth another try, for which this waits. */
static bool can_retry(int connection, short events, int64_t deadline) {
    if ((errno != EAGAIN && errno != EINTR) || now() >= deadline) return false;
    poll(&(struct pollfd){.fd = connection, .events = events}, 1, STAGGER);
    return true;
}

static bool send_all(int connection, const char *bytes, size_t length, int64_t deadline) {
    while (length) {
        const ssize_t sent = send(connection, bytes, length, MSG_NOSIGNAL);
        if (sent < 0 && !can_retry(connection, POLLOUT, deadline)) return false;
        if (sent < 0) continue;
        bytes += sent;
        length -= sent;
    }
    return true;
}

static char *receive_all(int connection, int64_t deadline) {
    Text reply;
    if (!open_text(&reply)) return NULL;
    char piece[4096];
    ssize_t length;
    do {
        length = recv(connection, piece, sizeof piece, 0);
        if (length > 0) fwrite(piece, 1, length, reply.out);
    } while (length > 0 || (length < 0 && can_retry(connection, POLLIN, deadline)));
    if (close_text(&reply) && reply.length && reply.bytes[reply.length - 1] == '\n') return reply.bytes;
    free(reply.bytes);
    return NULL;
}

char *ask_listener(const char *kind, const char *lines, size_t length) {
    const int connection = connect_to_listener();
    if (connection < 0) return NULL;
    char first[128];
    snprintf(first, sizeof first, "%s %s %d %d\n", secret, kind, state.rank, state.size);
    const int64_t deadline = now() + REPLY_LIMIT;
    const bool is_sent = send_all(connection, first, strlen(first), deadline) &&
                         send_all(connection, lines, length, deadline) && send_all(connection, "end\n", 4, deadline) &&
                         shutdown(connection, SHUT_WR) == 0;
    char *reply = is_sent ? receive_all(connection, deadline) : NULL;
    close(connection);
    return reply;
}
