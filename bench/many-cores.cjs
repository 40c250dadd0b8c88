// Has the default number of threads be that of a large machine, whose memory can be measured on any.
require("node:os").availableParallelism = () => 64;
