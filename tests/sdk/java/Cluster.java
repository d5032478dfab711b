import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.PrintWriter;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.List;
import java.util.Map;

/** Three real nodes. The methods are those of ../python/cluster.py, which runs them. */
final class Cluster implements AutoCloseable {
  private static final ObjectMapper JSON = new ObjectMapper();

  private final Process server;
  private final PrintWriter requests;
  private final BufferedReader replies;
  private final JsonNode description;

  Cluster() throws IOException {
    server =
        new ProcessBuilder("python3", "tests/sdk/python/cluster_server.py")
            .redirectError(ProcessBuilder.Redirect.INHERIT)
            .start();
    requests = new PrintWriter(server.outputWriter(UTF_8), true);
    replies = server.inputReader(UTF_8);
    description = JSON.readTree(replies.readLine());
  }

  /** Makes the JVM trust these clusters' CAs. It must come before the first use of TLS. */
  static void trust(Cluster... clusters) throws IOException, GeneralSecurityException {
    KeyStore store = KeyStore.getInstance(KeyStore.getDefaultType());
    store.load(null, null);
    for (Cluster cluster : clusters) {
      String caFile = cluster.description.get("ca_file").asText();
      try (InputStream input = Files.newInputStream(Path.of(caFile))) {
        store.setCertificateEntry(
            caFile, CertificateFactory.getInstance("X.509").generateCertificate(input));
      }
    }
    Path file = Files.createTempFile("trust", ".p12");
    file.toFile().deleteOnExit();
    try (OutputStream output = Files.newOutputStream(file)) {
      store.store(output, "public".toCharArray());
    }
    System.setProperty("javax.net.ssl.trustStore", file.toString());
    System.setProperty("javax.net.ssl.trustStorePassword", "public");
  }

  String connectionString() {
    return description.get("connection_string").asText();
  }

  String connectionString(int node) {
    return description.get("nodes").get(node - 1).get("connection_string").asText();
  }

  JsonNode call(String method, String... arguments) {
    return request(Map.of("method", method, "arguments", List.of(arguments)));
  }

  void kill(int node) {
    request(Map.of("method", "kill", "node", node));
  }

  private synchronized JsonNode request(Map<String, Object> request) {
    try {
      requests.println(JSON.writeValueAsString(request));
      JsonNode reply = JSON.readTree(replies.readLine());
      assertFalse(reply.has("error"), reply::toString);
      return reply.get("result");
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  @Override
  public void close() {
    requests.close();
    assertEquals(0, server.onExit().join().exitValue(), "a node crashed, or a sanitizer reported");
  }
}
