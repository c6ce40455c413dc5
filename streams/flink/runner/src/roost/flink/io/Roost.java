package roost.flink.io;

import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;
import org.apache.flink.runtime.execution.SuppressRestartsException;

/** Calls to Roost. Each of them is harmless to repeat. */
public final class Roost {
  private static final Duration REPLY_TIME = Duration.ofSeconds(60);
  private static final Duration PATIENCE = Duration.ofSeconds(30);
  private static final int GONE = 410;
  private static final long RETRY_AFTER_MS = 250;
  private static final HttpClient CLIENT =
      HttpClient.newBuilder()
          .version(HttpClient.Version.HTTP_1_1)
          .connectTimeout(Duration.ofSeconds(5))
          .build();

  private Roost() {}

  /** Returns the body of a success. */
  public static String post(String url, String body) throws IOException, InterruptedException {
    HttpResponse<String> reply = exchange(url, body);
    if (reply.statusCode() / 100 != 2) {
      throw new IOException(refusal(url, reply));
    }
    return reply.body();
  }

  /** Tries again while Roost is away or busy. */
  public static HttpResponse<String> exchange(String url, String body)
      throws IOException, InterruptedException {
    long giveUpAt = System.nanoTime() + PATIENCE.toNanos();
    while (true) {
      String cause;
      try {
        HttpResponse<String> reply =
            CLIENT.send(request(url, body), HttpResponse.BodyHandlers.ofString());
        if (reply.statusCode() == GONE) {
          // Its task was replaced or removed, and a restart would only hold on to slots.
          throw new SuppressRestartsException(new IOException(refusal(url, reply)));
        }
        if (reply.statusCode() < 500) {
          return reply;
        }
        cause = refusal(url, reply);
      } catch (IOException error) {
        cause = "cannot reach Roost at " + url + ": " + error;
      }
      if (System.nanoTime() - giveUpAt > 0) {
        throw new IOException(cause);
      }
      Thread.sleep(RETRY_AFTER_MS);
    }
  }

  private static HttpRequest request(String url, String body) {
    return HttpRequest.newBuilder(URI.create(url))
        .timeout(REPLY_TIME)
        .POST(HttpRequest.BodyPublishers.ofString(body))
        .build();
  }

  private static String refusal(String url, HttpResponse<String> reply) {
    return "Roost answered " + reply.statusCode() + " to " + url + ": " + reply.body().strip();
  }
}
