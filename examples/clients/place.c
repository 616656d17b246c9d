/* Places a ring of eight ranks on a machine that the request describes, and prints each rank's host and core.
 *
 * Usage: cc place.c -o place -lcurl -ljansson && ./place 127.0.0.1:7447 */
#include <curl/curl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

static const char REQUEST[] =
    "{\"pattern\": \"ring:8\", \"inline_machine\": {"
    "  \"network\": {\"torus\": {\"dims\": [2, 2], \"hop_cost\": 10}},"
    "  \"node\": {\"levels\": [{\"name\": \"core\", \"count\": 2, \"cost\": 1}]},"
    "  \"hosts\": \"cn[1-4]\"}}";

int main(int count, char **arguments) {
    if (count != 2) {
        fprintf(stderr, "give the daemon's address\n");
        return 2;
    }
    char url[512];
    snprintf(url, sizeof url, "http://%s/v1/placements", arguments[1]);
    char *text = NULL;
    size_t length = 0;
    FILE *body = open_memstream(&text, &length);

    CURL *call = curl_easy_init();
    curl_easy_setopt(call, CURLOPT_URL, url);
    curl_easy_setopt(call, CURLOPT_POSTFIELDS, REQUEST);
    curl_easy_setopt(call, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(call, CURLOPT_XOAUTH2_BEARER, getenv("RANKWISE_TOKEN"));
    curl_easy_setopt(call, CURLOPT_TIMEOUT, 30L);
    curl_easy_setopt(call, CURLOPT_WRITEDATA, body);
    CURLcode outcome = curl_easy_perform(call);
    curl_easy_cleanup(call);
    fclose(body);

    json_t *reply = json_loads(text, 0, NULL);
    const json_t *hosts = json_object_get(reply, "hosts");
    const json_t *cores = json_object_get(reply, "cores");
    size_t ranks = json_array_size(hosts);
    if (ranks == 0) {
        fprintf(stderr, "%s\n", outcome == CURLE_OK ? text : curl_easy_strerror(outcome));
    }
    for (size_t rank = 0; rank < ranks; rank++) {
        const char *host = json_string_value(json_array_get(hosts, rank));
        printf("%zu %s %d\n", rank, host, (int)json_integer_value(json_array_get(cores, rank)));
    }
    json_decref(reply);
    free(text);
    return ranks == 0;
}
