package org.apache.spark.shuffle.shufflefs;

import org.apache.spark.SecurityManager;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkContext;
import org.apache.spark.SparkContext$;
import org.apache.spark.rpc.RpcCallContext;
import org.apache.spark.rpc.RpcEndpoint;
import org.apache.spark.rpc.RpcEnv;
import org.apache.spark.scheduler.TaskSchedulerImpl;
import org.apache.spark.util.RpcUtils;
import org.apache.spark.util.Utils;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import scala.Option;
import scala.PartialFunction;
import scala.reflect.ClassTag$;
import scala.runtime.AbstractPartialFunction;
import scala.runtime.BoxedUnit;

/**
 * Tells the driver why an executor cannot use its mount; Spark alone would report an exit code and
 * start another. Until a stage has finished that stops the job. Later, other hosts carry it on.
 */
final class MountRefusals implements RpcEndpoint {
    private static final Logger LOG = LoggerFactory.getLogger(MountRefusals.class);
    private static final String NAME = "ShuffleFsMountRefusals";

    private final RpcEnv rpc;
    private volatile String fatal;

    private MountRefusals(RpcEnv rpc) {
        this.rpc = rpc;
    }

    static MountRefusals listen(RpcEnv rpc) {
        MountRefusals refusals = new MountRefusals(rpc);
        rpc.setupEndpoint(NAME, refusals);
        return refusals;
    }

    /** Uses a connection of its own: Spark 3.5 has not yet published the executor's. */
    static void report(SparkConf conf, Exception refusal) {
        String host = Utils.localHostName();
        SecurityManager security = new SecurityManager(conf, Option.empty(),
            org.apache.spark.internal.config.package$.MODULE$.AUTH_SECRET_FILE_EXECUTOR());
        RpcEnv rpc = RpcEnv.create(NAME, host, 0, conf, security, true);
        try {
            RpcUtils.makeDriverRef(NAME, conf, rpc)
                .askSync("on " + host + ": " + refusal.getMessage(), ClassTag$.MODULE$.Any());
        } catch (Exception e) {
            refusal.addSuppressed(e);
        } finally {
            rpc.shutdown();
        }
    }

    void check() {
        if (fatal != null) {
            throw new IllegalStateException(fatal);
        }
    }

    private void receive(String refusal) {
        String message = "An executor cannot start " + refusal;
        LOG.error(message);
        Option<SparkContext> active = SparkContext$.MODULE$.getActive();
        if (active.isEmpty() || active.get().statusStore().appSummary().numCompletedStages() == 0) {
            fatal = message;
        }
        if (fatal != null && active.isDefined()) {
            try {
                ((TaskSchedulerImpl) active.get().taskScheduler()).error(fatal);
            } catch (Exception e) {
                // It throws when there is no job to abort; check stops the next.
            }
        }
    }

    @Override
    public RpcEnv rpcEnv() {
        return rpc;
    }

    @Override
    public PartialFunction<Object, BoxedUnit> receiveAndReply(RpcCallContext call) {
        return new AbstractPartialFunction<>() {
            @Override
            public boolean isDefinedAt(Object message) {
                return message instanceof String;
            }

            @Override
            public BoxedUnit apply(Object message) {
                receive((String) message);
                call.reply(true);
                return BoxedUnit.UNIT;
            }
        };
    }
}
