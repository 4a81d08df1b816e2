# TensorRT's headers declare hundreds of pure virtual functions. For each class C that the stand-in
# derives from, this writes a TrapC in which they all trap, so that it need define only those that cosmos calls.

/^class (V(HostMemory|TimingCache|NetworkDefinition|Builder|BuilderConfig|ExecutionContext|CudaEngine|Runtime|RuntimeConfig|RuntimeCache) :|IParser(Error)?$)/ {
	print "namespace " ($2 ~ /^V/ ? "nvinfer1::apiv" : "nvonnxparser") " { struct Trap" $2 " : " $2 " {"
	inside = 1
}
inside && /^};/ { print "}; }"; inside = 0 }
inside && /^ *(TRT_[A-Z]+ )?virtual [^~]/ { declaring = 1 }
declaring {
	if (sub(/= 0;.*/, "{ __builtin_trap(); }")) declaring = 0
	print
}
