import anytimerec.v1.Events.Event;
import anytimerec.v1.RecommenderGrpc;
import anytimerec.v1.RecommenderOuterClass.Filter;
import anytimerec.v1.RecommenderOuterClass.RecommendRequest;
import anytimerec.v1.RecommenderOuterClass.RecordRequest;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import java.util.concurrent.TimeUnit;

/** Records a purchase, and prints what its buyer might want next for 10 or less. */
public class Storefront {
  public static void main(String[] arguments) {
    var address = arguments.length > 0 ? arguments[0] : "127.0.0.1:50051";
    var channel = Grpc.newChannelBuilder(address, InsecureChannelCredentials.create()).build();
    try {
      var service = RecommenderGrpc.newBlockingStub(channel).withDeadlineAfter(30, TimeUnit.SECONDS);

      var purchase = Event.newBuilder().setUserId("C902").setItemId("GAR-1");
      service.record(RecordRequest.newBuilder().addEvents(purchase).build());

      var request = RecommendRequest.newBuilder().setUserId("C902").setLimit(3).setExplain(true);
      request.setFilter(Filter.newBuilder().setMaxPrice(10));
      for (var item : service.recommend(request.build()).getItemsList()) {
        System.out.println(item.getItemId() + " " + item.getSource() + " " + item.getBecauseList());
      }
    } finally {
      channel.shutdownNow();
    }
  }
}
